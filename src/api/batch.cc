#include "headrace/batch.h"

#include <arrow/array/util.h>
#include <arrow/c/dlpack.h>
#include <arrow/extension_type.h>
#include <arrow/table.h>
#include <arrow/tensor.h>

#include <limits>

#include "api/access.h"
#include "api/columns.h"
#include "api/errors.h"
#include "block/batch_builder.h"
#include "block/dense.h"
#include "block/gather.h"
#include "block/schema.h"
#include "memory/recycling_pool.h"

namespace headrace::data {
namespace {

constexpr const char* kUseColumn = "use column() for them";

struct Elements {
  DataType type;
  std::vector<int64_t> row_shape;
};

Elements elements_of(const DataType& column) {
  Elements found{column};
  if (column->id() == arrow::Type::EXTENSION) {
    found.type = static_cast<const arrow::ExtensionType&>(*column).storage_type();
  }
  for (; found.type->id() == arrow::Type::FIXED_SIZE_LIST;
       found.type = found.type->field(0)->type()) {
    found.row_shape.push_back(
        static_cast<const arrow::FixedSizeListType&>(*found.type).list_size());
  }
  found.row_shape = tensor_shape(*column).value_or(found.row_shape);
  return found;
}

int index_of(const arrow::RecordBatch& rows, std::string_view name) {
  const std::string key(name);
  const int index = rows.schema()->GetFieldIndex(key);
  if (index >= 0) return index;
  return detail::typed([&] { return column_indices(*rows.schema(), {key}, "the batch").front(); });
}

DenseBytes dense_column(const arrow::RecordBatch& rows, std::string_view name,
                        const arrow::DataType& element) {
  const arrow::ArrayData& column = *rows.column_data()[index_of(rows, name)];
  if (detail::stored_as(*elements_of(column.type).type) != detail::stored_as(element) ||
      !dense_width(*column.type)) {
    throw detail::wrong_type(name, *column.type, element.ToString());
  }
  std::optional<DenseBytes> dense = dense_bytes(column);
  if (!dense) throw detail::has_nulls(name, kUseColumn);
  return std::move(*dense);
}

std::shared_ptr<arrow::Buffer> new_buffer(int64_t bytes) {
  return detail::typed([&] { return unwrap(arrow::AllocateBuffer(bytes, recycling_pool())); });
}

int64_t values_in(int64_t rows, const std::vector<int64_t>& row_shape) {
  constexpr int64_t kMostBytesEach = 8;
  int64_t each = 1;
  for (const int64_t extent : row_shape) {
    if (__builtin_mul_overflow(each, detail::at_least(0, "an extent", extent), &each) ||
        each > std::numeric_limits<int32_t>::max()) {
      throw InvalidError("a row's tensor must have under 2^31 values");
    }
  }
  if (each > 0 && rows > std::numeric_limits<int64_t>::max() / kMostBytesEach / each) {
    throw InvalidError("the column is too large");
  }
  return rows * each;
}

}  // namespace

/// Shared by the copies of a batch, none of which may then edit in place.
struct Batch::Rights {
  bool may_edit_all = false;
  std::vector<const arrow::ArrayData*> own;
  std::vector<std::shared_ptr<arrow::ArrayData>> replaced;  // for the views that were given of them
  std::vector<std::weak_ptr<const void>> exports;
  std::shared_ptr<Rights> inherited;  // keeps the batch that this was copied from in check too

  [[nodiscard]] bool covers(const arrow::ArrayData* column) const {
    return may_edit_all || std::ranges::count(own, column) > 0;
  }
};

Batch::Batch(int64_t rows)
    : Batch(arrow::RecordBatch::Make(arrow::schema(arrow::FieldVector{}),
                                     detail::at_least(0, "rows", rows), arrow::ArrayVector{}),
            /*is_editable=*/false) {}

Batch::Batch(std::shared_ptr<arrow::RecordBatch> rows)
    : Batch(std::move(rows), /*is_editable=*/false) {
  if (!rows_) throw InvalidError("a Batch cannot be made of a null record batch");
  detail::typed([&] { check(rows_->Validate(), "the record batch is not valid"); });
}

Batch::Batch(std::shared_ptr<arrow::RecordBatch> rows, bool is_editable)
    : rows_(std::move(rows)), rights_(std::make_shared<Rights>(Rights{is_editable})) {}

std::shared_ptr<arrow::Array> Batch::column(std::string_view name) const {
  return rows_->column(index_of(*rows_, name));
}

std::vector<int64_t> Batch::shape(std::string_view name) const {
  std::vector<int64_t> extents =
      elements_of(schema()->field(index_of(*rows_, name))->type()).row_shape;
  extents.insert(extents.begin(), num_rows());
  return extents;
}

std::vector<std::string_view> Batch::strings(std::string_view name) const& {
  const Array array = column(name);
  if (array->null_count() > 0) throw detail::has_nulls(name, kUseColumn);
  std::vector<std::string_view> texts(array->length());
  for (int64_t row = 0; row < array->length(); ++row)
    texts[row] = detail::text_at(*array, row, name);
  return texts;
}

std::span<const std::byte> Batch::bytes_of(std::string_view name,
                                           const arrow::DataType& element) const {
  return std::as_bytes(dense_column(*rows_, name, element).bytes);
}

std::span<std::byte> Batch::mutable_bytes_of(std::string_view name,
                                             const arrow::DataType& element) {
  std::span<const std::byte> bytes = bytes_of(name, element);
  const int index = index_of(*rows_, name);
  const arrow::ArrayData* data = rows_->column_data()[index].get();
  if (!rights_->covers(data) || rights_.use_count() > 1) {
    const std::shared_ptr<arrow::Buffer> copy = new_buffer(std::ssize(bytes));
    std::ranges::copy(bytes, copy->mutable_data_as<std::byte>());
    put(schema()->field(index), dense_array(data->type, copy, num_rows()), /*is_editable=*/true);
    bytes = {copy->data_as<std::byte>(), bytes.size()};
  }
  // NOLINTNEXTLINE(*-const-cast): Arrow calls all that it has read from shared memory immutable
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

std::span<std::byte> Batch::allocate(const std::string& name, const DataType& element,
                                     const std::vector<int64_t>& row_shape) {
  const auto buffer = new_buffer(values_in(num_rows(), row_shape) * element->byte_width());
  const DataType type = row_shape.empty() ? element : fixed_tensor_type(element, row_shape);
  put(arrow::field(name, type), dense_array(type, buffer, num_rows()), /*is_editable=*/true);
  return {buffer->mutable_data_as<std::byte>(), static_cast<size_t>(buffer->size())};
}

void Batch::require_size(const std::string& name, int64_t size,
                         const std::vector<int64_t>& row_shape) const {
  const int64_t wanted = values_in(num_rows(), row_shape);
  if (size == wanted) return;
  throw InvalidError("column \"" + name + "\" needs " + std::to_string(wanted) +
                     " values, and was given " + std::to_string(size));
}

void Batch::set_column(const std::string& name, Array array) {
  if (!array) throw InvalidError("column \"" + name + "\" was given a null array");
  require_size(name, array->length(), {});
  auto field = arrow::field(name, array->type());
  // It may be another of this batch's columns, which an edit of either would then change too.
  rights_ = std::make_shared<Rights>(Rights{.inherited = std::move(rights_)});
  put(std::move(field), std::move(array), /*is_editable=*/false);
}

void Batch::put(Field field, Array array, bool is_editable) {
  if (rights_.use_count() > 1) {
    rights_ = std::make_shared<Rights>(Rights{.inherited = std::move(rights_)});
  }
  if (is_editable) rights_->own.push_back(array->data().get());
  const int index = schema()->GetFieldIndex(field->name());
  if (index >= 0) rights_->replaced.push_back(rows_->column_data(index));
  rows_ = detail::typed([&] {
    return unwrap(index >= 0 ? rows_->SetColumn(index, field, array)
                             : rows_->AddColumn(rows_->num_columns(), field, array));
  });
}

Batch Batch::slice(int64_t first, int64_t rows) const {
  if (first < 0 || rows < 0 || rows > num_rows() - first) {
    throw InvalidError("a batch of " + std::to_string(num_rows()) + " rows has no " +
                       std::to_string(rows) + " from row " + std::to_string(first));
  }
  Batch part(rows_->Slice(first, rows), /*is_editable=*/false);
  part.rights_->inherited = rights_;
  return part;
}

Batch Batch::take(std::span<const int64_t> rows) const {
  for (const int64_t row : rows) {
    if (row < 0 || row >= num_rows()) {
      throw InvalidError("a batch of " + std::to_string(num_rows()) + " rows has no row " +
                         std::to_string(row));
    }
  }
  if (rows.empty()) return slice(0, 0);
  return detail::typed(
      [&] { return detail::Access::batch_of({take_rows(detail::Access::table_of(*this), rows)}); });
}

DLManagedTensor* Batch::to_dlpack(std::string_view name) {
  const DataType column_type = schema()->field(index_of(*rows_, name))->type();
  DataType element = elements_of(column_type).type;
  if (!arrow::is_numeric(element->id())) throw detail::wrong_type(name, *column_type, "numbers");
  const std::span<std::byte> bytes = mutable_bytes_of(name, *element);
  using Owners = std::pair<arrow::MutableBuffer, std::shared_ptr<arrow::Buffer>>;
  const auto owners = std::make_shared<Owners>(
      std::piecewise_construct,
      std::tuple(reinterpret_cast<uint8_t*>(bytes.data()), std::ssize(bytes)),
      std::tuple(dense_column(*rows_, name, *element).owner));
  std::erase_if(rights_->exports, std::mem_fn(&std::weak_ptr<const void>::expired));
  rights_->exports.emplace_back(owners);
  return detail::typed([&] {
    const std::shared_ptr<arrow::Buffer> buffer(owners, &owners->first);
    return unwrap(
        arrow::dlpack::ExportTensor(unwrap(arrow::Tensor::Make(element, buffer, shape(name)))));
  });
}

Batch detail::Access::batch_of(const Block& block) {
  const Table table = join_chunks(block.table, Strings::kJoin);
  arrow::ArrayVector columns;
  columns.reserve(table->num_columns());
  for (const auto& column : table->columns()) {
    if (column->num_chunks() > 1) {
      throw Error(ErrorKind::kInvalid,
                  "a column has too many bytes for one batch: lower batch_size");
    }
    columns.push_back(column->num_chunks() > 0 ? column->chunk(0)
                                               : unwrap(arrow::MakeEmptyArray(column->type())));
  }
  return {arrow::RecordBatch::Make(table->schema(), table->num_rows(), std::move(columns)),
          block.writable};
}

Table detail::Access::table_of(const Batch& batch) {
  if (!batch.rows_) throw InvalidError("the Batch has been moved from");
  return arrow::Table::Make(batch.schema(), batch.rows_->columns(), batch.num_rows());
}

Block detail::Access::block_of(const Batch& batch) {
  Table table = table_of(batch);
  const Batch::Rights& rights = *batch.rights_;
  const auto is_own = [&](const auto& column) { return rights.covers(column.get()); };
  return {std::move(table),
          batch.rights_.use_count() == 1 && batch.rows_.use_count() == 1 &&
              std::ranges::all_of(batch.rows_->column_data(), is_own) &&
              std::ranges::all_of(rights.exports, &std::weak_ptr<const void>::expired)};
}

}  // namespace headrace::data
