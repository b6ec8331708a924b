#include "io/numpy_writer.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/buffer_builder.h>
#include <arrow/extension_type.h>
#include <arrow/table.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <limits>

#include "block/cast.h"
#include "block/tensor.h"
#include "block/value_types.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"
#include "os/file.h"

namespace headrace {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kMostHeldNpyBytes = 64 << 20;
constexpr int64_t kNpyCopyBytes = 8 << 20;

/// What a part's bytes are elements of.
struct NpyLayout {
  std::string column;
  std::string dtype;
  std::vector<int64_t> row_shape;
  int64_t rows = 0;
};

class NpyPart final : public arrow::Buffer {
 public:
  NpyPart(const Bytes& elements, NpyLayout layout)
      : arrow::Buffer(elements, 0, elements->size()), layout(std::move(layout)) {}

  const NpyLayout layout;
};

Error unfit_for_npy(const std::string& column, const std::string& reason) {
  return {ErrorKind::kInvalid, "cannot write column \"" + column +
                                   "\" as a numpy array: " + reason +
                                   ", which numpy would have to pickle. Convert the column, or use "
                                   "write_parquet()"};
}

void join_layouts(NpyLayout& all, const NpyLayout& more) {
  if (all.rows > 0 && all.row_shape != more.row_shape) {
    throw unfit_for_npy(all.column, "its rows differ in shape");
  }
  all = {more.column, more.dtype, more.row_shape, all.rows + more.rows};
}

/// Returns the elements of nested arrays, and adds the extents around them to the layout.
Array elements_of(const Array& array, NpyLayout& layout) {
  if (array->type_id() == arrow::Type::EXTENSION) {
    const size_t outer = layout.row_shape.size();
    Array elements =
        elements_of(static_cast<const arrow::ExtensionArray&>(*array).storage(), layout);
    if (const auto shape = tensor_shape(*array->type())) {
      const auto flat =
          layout.row_shape.erase(layout.row_shape.begin() + static_cast<ptrdiff_t>(outer));
      layout.row_shape.insert(flat, shape->begin(), shape->end());
    }
    return elements;
  }
  if (array->type_id() == arrow::Type::DICTIONARY) {
    return elements_of(unwrap(checked_cast(*array, value_type_of(array->type()))), layout);
  }
  if (!arrow::is_list(array->type_id())) return array;
  if (array->null_count() > 0) throw unfit_for_npy(layout.column, "it has nulls");
  const auto lists = std::static_pointer_cast<arrow::LargeListArray>(
      unwrap(checked_cast(*array, arrow::large_list(array->type()->field(0)))));
  const int64_t extent = lists->length() == 0 ? 0 : lists->value_length(0);
  for (int64_t row = 0; row < lists->length(); ++row) {
    if (lists->value_length(row) != extent) {
      throw unfit_for_npy(layout.column, "its rows differ in shape");
    }
  }
  layout.row_shape.push_back(extent);
  return elements_of(unwrap(lists->Flatten(recycling_pool())), layout);
}

std::string dtype_of(const arrow::DataType& type, const std::string& column) {
  static constexpr std::array<const char*, 4> kUnits = {"[s]", "[ms]", "[us]", "[ns]"};
  const std::string width = std::to_string(type.byte_width());
  if (type.id() == arrow::Type::BOOL) return "|b1";
  if (arrow::is_signed_integer(type.id())) return "<i" + width;
  if (arrow::is_unsigned_integer(type.id())) return "<u" + width;
  if (arrow::is_floating(type.id())) return "<f" + width;
  if (type.id() == arrow::Type::DATE32) return "<M8[D]";
  if (type.id() == arrow::Type::DATE64) return "<M8[ms]";
  if (type.id() == arrow::Type::TIMESTAMP) {
    return std::string("<M8") + kUnits.at(static_cast<const arrow::TimestampType&>(type).unit());
  }
  if (type.id() == arrow::Type::DURATION) {
    return std::string("<m8") + kUnits.at(static_cast<const arrow::DurationType&>(type).unit());
  }
  throw unfit_for_npy(column, "it holds " + type.ToString());
}

/// The bits of NaN or NaT, if the type has such a value.
std::optional<uint64_t> missing_bits(arrow::Type::type id) {
  if (id == arrow::Type::HALF_FLOAT) return 0x7E00;
  if (id == arrow::Type::FLOAT) return 0x7FC00000;
  if (id == arrow::Type::DOUBLE) return 0x7FF8000000000000;
  if (id == arrow::Type::BOOL || arrow::is_integer(id)) return std::nullopt;
  return std::numeric_limits<int64_t>::min();
}

void append_elements(Array elements, const std::string& column, arrow::BufferBuilder& out) {
  const std::optional<uint64_t> missing = missing_bits(elements->type_id());
  if (!missing && elements->null_count() > 0) {
    throw unfit_for_npy(column, "it has nulls among " + elements->type()->ToString());
  }
  if (elements->type_id() == arrow::Type::BOOL) {
    elements = unwrap(checked_cast(*elements, arrow::uint8()));
  } else if (elements->type_id() == arrow::Type::DATE32) {
    elements = unwrap(checked_cast(*unwrap(elements->View(arrow::int32())), arrow::int64()));
  }
  if (elements->length() == 0) return;
  const int64_t width = elements->type()->byte_width();
  const int64_t start = out.length();
  check(out.Append(elements->data()->buffers[1]->data() + (elements->offset() * width),
                   elements->length() * width));
  if (!missing || elements->null_count() == 0) return;
  for (int64_t i = 0; i < elements->length(); ++i) {
    if (elements->IsNull(i))
      std::memcpy(out.mutable_data() + start + (i * width), &*missing, width);
  }
}

std::string npy_header(const NpyLayout& layout) {
  constexpr size_t kAlignment = 64;
  std::string header("\x93NUMPY\x01\0\0\0", 10);
  header += "{'descr': '" + layout.dtype + "', 'fortran_order': False, 'shape': (" +
            std::to_string(layout.rows) + ",";
  for (const int64_t extent : layout.row_shape) header += " " + std::to_string(extent) + ",";
  header += ")}";
  header.append(kAlignment - 1 - (header.size() % kAlignment), ' ').append(1, '\n');
  const auto size = static_cast<uint16_t>(header.size() - 10);
  std::memcpy(&header[8], &size, sizeof(size));
  return header;
}

class NpyJoiner final : public PartJoiner {
 public:
  explicit NpyJoiner(std::string spill_folder) : folder_(std::move(spill_folder)) {}

  Bytes add(const Bytes& part) override {
    join_layouts(layout_, static_cast<const NpyPart&>(*part).layout);
    bytes_ += part->size();
    if (bytes_ <= kMostHeldNpyBytes) {
      held_.push_back(part);
    } else {
      if (!spill_) spill_ = open_unlinked_file(folder_);
      write_at(*spill_, std::string_view(*part), spilled_, "a spill file in " + folder_);
      spilled_ += part->size();
    }
    return arrow::Buffer::FromString("");
  }

  Bytes finish() override { return arrow::Buffer::FromString(npy_header(layout_)); }

  Bytes rest() override {
    if (!held_.empty()) {
      Bytes part = std::move(held_.front());
      held_.pop_front();
      return part;
    }
    if (!spill_ || copied_ == spilled_) return nullptr;
    Bytes bytes = unwrap(
        arrow::AllocateBuffer(std::min(kNpyCopyBytes, spilled_ - copied_), recycling_pool()));
    read_at(*spill_, bytes->mutable_span_as<char>(), copied_, "a spill file in " + folder_);
    copied_ += bytes->size();
    return bytes;
  }

 private:
  std::string folder_;
  NpyLayout layout_;
  std::deque<Bytes> held_;
  std::optional<Fd> spill_;
  int64_t bytes_ = 0;
  int64_t spilled_ = 0;
  int64_t copied_ = 0;
};

class NumpyFormat final : public FileFormat {
 public:
  explicit NumpyFormat(std::string spill_folder) : spill_folder_(std::move(spill_folder)) {}

  [[nodiscard]] Schema stored_schema(const Schema& schema) const override {
    const Field& field = schema->field(0);
    if (is_ragged(*field)) {
      throw unfit_for_npy(field->name(), "its tensors differ in shape, or some are null");
    }
    return schema;
  }

  [[nodiscard]] Bytes encode(const Table& rows, const std::atomic<bool>& /*stop*/) const override {
    NpyLayout all;
    arrow::BufferBuilder bytes(recycling_pool());
    check(bytes.Reserve(byte_size(*rows)));
    for (const Array& chunk : rows->column(0)->chunks()) {
      if (chunk->length() == 0) continue;
      NpyLayout layout{.column = rows->field(0)->name(), .rows = chunk->length()};
      const Array elements = elements_of(chunk, layout);
      layout.dtype = dtype_of(*elements->type(), layout.column);
      join_layouts(all, layout);
      append_elements(elements, layout.column, bytes);
    }
    return std::make_shared<NpyPart>(unwrap(bytes.Finish()), std::move(all));
  }

  [[nodiscard]] std::unique_ptr<PartJoiner> joiner() const override {
    return std::make_unique<NpyJoiner>(spill_folder_);
  }

  [[nodiscard]] bool needs_one_schema() const override { return false; }

 private:
  std::string spill_folder_;
};

}  // namespace

std::shared_ptr<const FileFormat> numpy_format(std::string spill_folder) {
  return std::make_shared<NumpyFormat>(std::move(spill_folder));
}

}  // namespace headrace
