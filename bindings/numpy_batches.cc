// A training loop's path to its next batch: a dict of ndarrays, with no Python in between.

#include <arrow/table.h>

#include <vector>

#include "bindings.h"
#include "engine/stream.h"
#include "ndarray.h"

namespace headrace::bindings {
namespace {

/// What the batches of one table share is worked out once, when the first of them is taken.
class NumpyBatches {
 public:
  NumpyBatches(Stream& stream, nb::callable convert)
      : stream_(stream), convert_(std::move(convert)) {}

  nb::object next() {
    const Rows rows = take();
    if (!rows.table) return nb::none();
    if (rows.table != table_) prepare(rows.table);
    nb::object batch = checked(PyDict_Copy(blank_.ptr()));
    for (auto& [index, viewer] : numbers_) {
      batch[names_[index]] = viewer.view(rows.first, rows.count, /*writable=*/true);
    }
    for (const int index : strings_) {
      batch[names_[index]] =
          strings_as_ndarray(*table_->field(index), *table_->column(index), rows.first, rows.count);
    }
    if (others_)
      batch.attr("update")(convert_(Block{Rows{others_, rows.first, rows.count}.slice()}));
    if (rows.first + rows.count == table_->num_rows()) release();
    return batch;
  }

 private:
  Rows take() {
    // Giving up the GIL can cost a whole switch interval, if another thread wants it.
    if (stream_.is_ready()) return stream_.next_rows();
    const GilReleased released;
    return stream_.next_rows();
  }

  void release() {
    table_ = others_ = nullptr;
    numbers_.clear();
    strings_.clear();
  }

  void name_columns(const Schema& schema) {
    names_.clear();
    blank_ = nb::dict();
    for (const Field& field : schema->fields()) {
      names_.push_back(nb::str(field->name().data(), field->name().size()));
      blank_[names_.back()] = nb::none();
    }
    schema_ = schema;
  }

  void prepare(const Table& table) {
    release();
    if (table->schema() != schema_) name_columns(table->schema());
    const bool names_repeat = blank_.size() < names_.size();  // which `convert_` reports
    std::vector<int> others;
    for (int index = 0; index < table->num_columns(); ++index) {
      const Field& field = schema_->field(index);
      auto viewer = ColumnViewer::of(*field, *table->columns()[index]);
      if (names_repeat || (!viewer && !holds_strings(field))) {
        others.push_back(index);
      } else if (viewer) {
        numbers_.emplace_back(index, std::move(*viewer));
      } else {
        strings_.push_back(index);
      }
    }
    if (!others.empty()) others_ = unwrap(table->SelectColumns(others));
    table_ = table;
  }

  Stream& stream_;
  nb::callable convert_;
  Schema schema_;
  std::vector<nb::object> names_;
  nb::dict blank_;  // has the names in order, and is copied without hashing them
  Table table_;
  std::vector<std::pair<int, ColumnViewer>> numbers_;
  std::vector<int> strings_;
  Table others_;
};

}  // namespace

void bind_numpy_batches(nb::module_& module) {
  nb::class_<NumpyBatches>(module, "NumpyBatches")
      .def(nb::init<Stream&, nb::callable>(), nb::keep_alive<1, 2>())
      .def("next", &NumpyBatches::next);
}

}  // namespace headrace::bindings
