#include "headrace/batch.h"

#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/c/dlpack.h>
#include <arrow/table.h>
#include <arrow/tensor.h>

#include <atomic>
#include <limits>

#include "api/access.h"
#include "api/columns.h"
#include "api/errors.h"
#include "block/batch_builder.h"
#include "block/dense.h"
#include "block/gather.h"
#include "block/schema.h"
#include "block/value_types.h"
#include "memory/recycling_pool.h"

namespace headrace::data {
namespace {

constexpr const char* kUseColumn = "use column() for them";

struct Elements {
  DataType type;
  std::vector<int64_t> row_shape;
};

Elements elements_of(const DataType& column) {
  Elements found{storage_of(column)};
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

std::shared_ptr<arrow::RecordBatch> validated(std::shared_ptr<arrow::RecordBatch> rows) {
  if (!rows) throw InvalidError("a Batch cannot be made of a null record batch");
  detail::typed([&] { check(rows->Validate(), "the record batch is not valid"); });
  return rows;
}

void require_row(const arrow::RecordBatch& rows, int64_t row) {
  if (row >= 0 && row < rows.num_rows()) return;
  throw InvalidError("a batch of " + std::to_string(rows.num_rows()) + " rows has no row " +
                     std::to_string(row));
}

void refuse_ragged(const arrow::Field& field) {
  if (!is_ragged(field)) return;
  throw SchemaError("the tensors of column \"" + field.name() +
                    "\" differ in shape: ask for the values and the shape of one row");
}

/// One row's values or extents.
template <class Lists>
Array ragged_part(const arrow::RecordBatch& rows, int index, int part, int64_t row) {
  const Array column = rows.column(index);
  if (column->IsNull(row)) throw detail::has_nulls(rows.column_name(index), kUseColumn);
  const Array lists = static_cast<const arrow::StructArray&>(*column).field(part);
  return static_cast<const Lists&>(*lists).value_slice(row);
}

DenseBytes dense_values(const arrow::ArrayData& column, std::string_view name,
                        const arrow::DataType& element) {
  if (detail::stored_as(*elements_of(column.type).type) != detail::stored_as(element) ||
      !dense_width(*column.type)) {
    throw detail::wrong_type(name, *column.type, element.ToString());
  }
  std::optional<DenseBytes> dense = dense_bytes(column);
  if (!dense) throw detail::has_nulls(name, kUseColumn);
  return std::move(*dense);
}

DenseBytes dense_column(const arrow::RecordBatch& rows, int index, const arrow::DataType& element) {
  refuse_ragged(*rows.schema()->field(index));
  return dense_values(*rows.column_data()[index], rows.column_name(index), element);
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

/// Who may write to a column. While copies of a batch share it, none of them may.
struct Batch::Claim {
  enum class Memory : uint8_t {
    kBorrowed,
    kFree,  ///< Nothing else has it, and the user has yet to edit it.
    kOwn,
  };

  explicit Claim(Memory memory) : memory(memory) {}

  Memory memory;
  std::atomic<bool> is_viewed = false;
  std::atomic<bool> is_lent = false;  // as an Arrow array
  bool is_exported = false;
  std::shared_ptr<arrow::ArrayData> replaced;  // for the views of the column before
};

Batch::Batch(int64_t rows)
    : Batch(arrow::RecordBatch::Make(arrow::schema(arrow::FieldVector{}),
                                     detail::at_least(0, "rows", rows), arrow::ArrayVector{}),
            /*is_editable=*/false) {}

Batch::Batch(std::shared_ptr<arrow::RecordBatch> rows)
    : Batch(validated(std::move(rows)), /*is_editable=*/false) {}

Batch::Batch(std::shared_ptr<arrow::RecordBatch> rows, bool is_editable)
    : rows_(std::move(rows)), claims_(rows_->num_columns()) {
  for (std::shared_ptr<Claim>& claim : claims_) {
    claim = std::make_shared<Claim>(is_editable ? Claim::Memory::kFree : Claim::Memory::kBorrowed);
  }
}

std::shared_ptr<arrow::RecordBatch> Batch::record_batch() const {
  for (const std::shared_ptr<Claim>& claim : claims_) claim->is_lent = true;
  return rows_;
}

std::shared_ptr<arrow::Array> Batch::column(std::string_view name) const {
  const int index = index_of(*rows_, name);
  claims_[index]->is_lent = true;
  return rows_->column(index);
}

std::vector<int64_t> Batch::shape(std::string_view name) const {
  const Field& field = schema()->field(index_of(*rows_, name));
  refuse_ragged(*field);
  std::vector<int64_t> extents = elements_of(field->type()).row_shape;
  extents.insert(extents.begin(), num_rows());
  return extents;
}

std::vector<int64_t> Batch::shape(std::string_view name, int64_t row) const {
  const int index = index_of(*rows_, name);
  require_row(*rows_, row);
  if (!is_ragged(*schema()->field(index)))
    return elements_of(schema()->field(index)->type()).row_shape;
  const Array extents = ragged_part<arrow::ListArray>(*rows_, index, 1, row);
  const auto* first = extents->data()->GetValues<int64_t>(1);
  return {first, first + extents->length()};
}

std::vector<std::string_view> Batch::strings(std::string_view name) const& {
  const Array array = rows_->column(index_of(*rows_, name));
  if (array->null_count() > 0) throw detail::has_nulls(name, kUseColumn);
  std::vector<std::string_view> texts(array->length());
  for (int64_t row = 0; row < array->length(); ++row)
    texts[row] = detail::text_at(*array, row, name);
  return texts;
}

std::span<const std::byte> Batch::bytes_of(std::string_view name,
                                           const arrow::DataType& element) const {
  const int index = index_of(*rows_, name);
  claims_[index]->is_viewed.store(true, std::memory_order_relaxed);
  return std::as_bytes(dense_column(*rows_, index, element).bytes);
}

std::span<const std::byte> Batch::bytes_of(std::string_view name, const arrow::DataType& element,
                                           int64_t row) const {
  const int index = index_of(*rows_, name);
  require_row(*rows_, row);
  if (is_ragged(*schema()->field(index))) {
    const Array values = ragged_part<arrow::LargeListArray>(*rows_, index, 0, row);
    return std::as_bytes(dense_values(*values->data(), name, element).bytes);
  }
  const std::span<const std::byte> all = bytes_of(name, element);
  const size_t width = all.size() / num_rows();
  return all.subspan(row * width, width);
}

std::span<std::byte> Batch::mutable_bytes_of(std::string_view name,
                                             const arrow::DataType& element) {
  const int index = index_of(*rows_, name);
  std::span<const std::byte> bytes = std::as_bytes(dense_column(*rows_, index, element).bytes);
  Claim& claim = *claims_[index];
  // Whether the memory was free depends on the plan, and earlier views must not tell.
  if (claims_[index].use_count() > 1 || claim.is_lent || claim.memory == Claim::Memory::kBorrowed ||
      (claim.memory == Claim::Memory::kFree && claim.is_viewed)) {
    const std::shared_ptr<arrow::Buffer> copy = new_buffer(std::ssize(bytes));
    std::ranges::copy(bytes, copy->mutable_data_as<std::byte>());
    const Field field = schema()->field(index);
    put(field, dense_array(field->type(), copy, num_rows()), /*is_editable=*/true);
    return {copy->mutable_data_as<std::byte>(), bytes.size()};
  }
  claim.memory = Claim::Memory::kOwn;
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
  put(std::move(field), std::move(array), /*is_editable=*/false);
}

void Batch::put(Field field, Array array, bool is_editable) {
  auto claim =
      std::make_shared<Claim>(is_editable ? Claim::Memory::kOwn : Claim::Memory::kBorrowed);
  const int index = schema()->GetFieldIndex(field->name());
  if (index >= 0) claim->replaced = rows_->column_data(index);
  rows_ = detail::typed([&] {
    return unwrap(index >= 0 ? rows_->SetColumn(index, field, array)
                             : rows_->AddColumn(rows_->num_columns(), field, array));
  });
  (index >= 0 ? claims_[index] : claims_.emplace_back()) = std::move(claim);
}

Batch Batch::slice(int64_t first, int64_t rows) const {
  if (first < 0 || rows < 0 || rows > num_rows() - first) {
    throw InvalidError("a batch of " + std::to_string(num_rows()) + " rows has no " +
                       std::to_string(rows) + " from row " + std::to_string(first));
  }
  Batch part = *this;
  part.rows_ = rows_->Slice(first, rows);
  return part;
}

Batch Batch::take(std::span<const int64_t> rows) const {
  for (const int64_t row : rows) require_row(*rows_, row);
  if (rows.empty()) return slice(0, 0);
  return detail::typed(
      [&] { return detail::Access::batch_of({take_rows(detail::Access::table_of(*this), rows)}); });
}

DLManagedTensor* Batch::to_dlpack(std::string_view name) {
  const int index = index_of(*rows_, name);
  refuse_ragged(*schema()->field(index));
  const DataType column_type = schema()->field(index)->type();
  DataType element = elements_of(column_type).type;
  if (!arrow::is_numeric(element->id())) throw detail::wrong_type(name, *column_type, "numbers");
  const std::span<std::byte> bytes = mutable_bytes_of(name, *element);
  using Owners = std::pair<arrow::MutableBuffer, std::shared_ptr<arrow::Buffer>>;
  const auto owners = std::make_shared<Owners>(
      std::piecewise_construct,
      std::tuple(reinterpret_cast<uint8_t*>(bytes.data()), std::ssize(bytes)),
      std::tuple(dense_column(*rows_, index, *element).owner));
  claims_[index]->is_exported = true;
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

void detail::Access::require_rows(const Batch& batch) {
  if (!batch.rows_) throw InvalidError("the Batch has been moved from");
}

Table detail::Access::table_of(const Batch& batch) {
  require_rows(batch);
  return arrow::Table::Make(batch.schema(), batch.rows_->columns(), batch.num_rows());
}

bool detail::Access::hand_over(Batch& batch) {
  bool is_all_free = true;
  for (std::shared_ptr<Batch::Claim>& claim : batch.claims_) {
    const bool is_shared = claim.use_count() > 1;
    const bool is_free = !is_shared && !claim->is_lent && !claim->is_exported &&
                         claim->memory != Batch::Claim::Memory::kBorrowed;
    is_all_free &= is_free;
    if (is_shared) continue;
    claim = std::make_shared<Batch::Claim>(is_free ? Batch::Claim::Memory::kFree
                                                   : Batch::Claim::Memory::kBorrowed);
  }
  return is_all_free;
}

}  // namespace headrace::data
