#include "ndarray.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <arrow/array/array_base.h>
#include <arrow/array/array_binary.h>
#include <arrow/chunked_array.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "bindings.h"
#include "block/dense.h"
#include "block/ipc.h"
#include "block/schema.h"
#include "block/tensor.h"

namespace headrace::bindings {
namespace {

struct Number {
  DataType arrow;
  int numpy;
};

const std::array<Number, 11>& numbers() {
  static const std::array<Number, 11> kNumbers = {{{arrow::int64(), NPY_INT64},
                                                   {arrow::float64(), NPY_FLOAT64},
                                                   {arrow::float32(), NPY_FLOAT32},
                                                   {arrow::uint8(), NPY_UINT8},
                                                   {arrow::int32(), NPY_INT32},
                                                   {arrow::int16(), NPY_INT16},
                                                   {arrow::int8(), NPY_INT8},
                                                   {arrow::uint16(), NPY_UINT16},
                                                   {arrow::uint32(), NPY_UINT32},
                                                   {arrow::uint64(), NPY_UINT64},
                                                   {arrow::float16(), NPY_FLOAT16}}};
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  return kNumbers;
}

template <class Strings>
void fill_with_strings(const arrow::Field& field, const Strings& strings, int64_t first,
                       std::span<PyObject*> cells) {
  const bool is_text = arrow::is_string(strings.type_id());
  for (PyObject*& cell : cells) {
    if (strings.IsNull(first)) {
      cell = Py_NewRef(Py_None);
    } else {
      const std::string_view value = strings.GetView(first);
      // NOLINTBEGIN(*-stringview-data-usage): each is given the size
      cell = is_text ? PyUnicode_DecodeUTF8(value.data(), std::ssize(value), nullptr)
                     : PyBytes_FromStringAndSize(value.data(), std::ssize(value));
      // NOLINTEND(*-stringview-data-usage)
    }
    if (cell == nullptr) {
      nb::python_error error;
      error.value().attr("add_note")(to_text("The value is in column \"" + field.name() + "\"."));
      error.restore();
      throw nb::python_error();
    }
    ++first;
  }
}

}  // namespace

std::optional<ColumnViewer> ColumnViewer::of(const arrow::Field& field,
                                             const arrow::ChunkedArray& column) {
  const auto row_shape = tensor_shape(*field.type());
  const DataType element = row_shape ? tensor_element(field) : field.type();
  const auto* number = std::ranges::find_if(
      numbers(), [&](const Number& known) { return known.arrow->id() == element->id(); });
  if (number == numbers().end() || column.num_chunks() != 1 ||
      has_named_dimensions(*field.type())) {
    return std::nullopt;
  }
  std::optional<DenseBytes> dense = dense_bytes(*column.chunk(0)->data());
  if (!dense) return std::nullopt;

  static constexpr int64_t kNoData = 0;
  using Owner = std::shared_ptr<arrow::Buffer>;
  ColumnViewer viewer;
  viewer.dtype_ = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number->numpy)));
  viewer.owner_ = nb::capsule(new Owner(std::move(dense->owner)),
                              [](void* held) noexcept { delete static_cast<Owner*>(held); });
  viewer.data_ =
      dense->bytes.empty() ? reinterpret_cast<const uint8_t*>(&kNoData) : dense->bytes.data();
  viewer.row_bytes_ = std::ssize(dense->bytes) / std::max<int64_t>(column.length(), 1);
  viewer.shape_ = {0};
  if (row_shape) viewer.shape_.insert(viewer.shape_.end(), row_shape->begin(), row_shape->end());
  return viewer;
}

nb::object ColumnViewer::view(int64_t first, int64_t rows, bool writable) {
  shape_[0] = rows;
  nb::object view = checked(
      PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype_.inc_ref().ptr()),
                           static_cast<int>(shape_.size()), shape_.data(), nullptr,
                           const_cast<uint8_t*>(data_ + (first * row_bytes_)),
                           writable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view.ptr()), owner_.inc_ref().ptr()) <
      0) {
    throw nb::python_error();
  }
  return view;
}

bool holds_strings(const std::shared_ptr<arrow::Field>& field) {
  return arrow::is_base_binary_like(field->type()->id()) && !is_pickled(field);
}

nb::object strings_as_ndarray(const arrow::Field& field, const arrow::ChunkedArray& column,
                              int64_t first, int64_t rows) {
  numbers();  // which loads numpy
  const npy_intp size = rows;
  nb::object array = checked(PyArray_SimpleNew(1, &size, NPY_OBJECT));
  std::span cells(
      static_cast<PyObject**>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()))), rows);
  for (const Array& chunk : column.chunks()) {
    const int64_t count = std::clamp<int64_t>(chunk->length() - first, 0, std::ssize(cells));
    if (arrow::is_binary_like(chunk->type_id())) {
      fill_with_strings(field, static_cast<const arrow::BinaryArray&>(*chunk), first,
                        cells.first(count));
    } else {
      fill_with_strings(field, static_cast<const arrow::LargeBinaryArray&>(*chunk), first,
                        cells.first(count));
    }
    cells = cells.subspan(count);
    first = std::max<int64_t>(first - chunk->length(), 0);
  }
  return array;
}

Array view_as_column(nb::handle ndarray) {
  const auto& known = numbers();
  auto* array = reinterpret_cast<PyArrayObject*>(ndarray.ptr());
  if (!PyArray_Check(ndarray.ptr()) || PyArray_NDIM(array) == 0 ||
      !PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO) ||
      PyArray_DESCR(array)->byteorder == NPY_OPPBYTE) {
    throw nb::type_error("expected a contiguous array or a batch of one column");
  }
  const auto* number = std::ranges::find_if(known, [&](const Number& candidate) {
    return PyArray_EquivTypenums(candidate.numpy, PyArray_TYPE(array)) != 0;
  });
  if (number == known.end()) throw nb::type_error("expected an array of integers or floats");
  const std::span shape(PyArray_DIMS(array), PyArray_NDIM(array));
  const DataType type = shape.size() == 1
                            ? number->arrow
                            : fixed_tensor_type(number->arrow, {shape.begin() + 1, shape.end()});
  const std::span bytes(static_cast<const uint8_t*>(PyArray_DATA(array)), PyArray_NBYTES(array));
  return dense_array(type, borrow(bytes, std::make_shared<Reference>(nb::borrow(ndarray))),
                     shape[0]);
}

}  // namespace headrace::bindings
