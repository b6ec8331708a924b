// The loops around a function on rows: making each row's dict, and filing its result by column.

#include <cstdint>
#include <utility>
#include <vector>

#include "bindings.h"

namespace headrace::bindings {
namespace {

/// Iterates over lists of cells as one new dict a row.
class RowDicts {
 public:
  RowDicts(const nb::dict& cells, Py_ssize_t rows) : rows_(rows) {
    for (const auto [name, column] : cells) {
      blank_[name] = nb::none();
      columns_.emplace_back(nb::borrow(name), nb::cast<nb::list>(column));
    }
  }

  /// The type's own slot, since a bound `__next__` costs as much as a narrow row.
  static PyObject* next(PyObject* self) noexcept {
    RowDicts& dicts = *nb::inst_ptr<RowDicts>(self);
    if (!nb::inst_ready(self) || dicts.next_ >= dicts.rows_) return nullptr;
    nb::object row = nb::steal(PyDict_Copy(dicts.blank_.ptr()));
    if (!row.is_valid()) return nullptr;
    for (const auto& [name, column] : dicts.columns_) {
      PyObject* cell = PyList_GetItem(column.ptr(), dicts.next_);
      if (cell == nullptr || PyDict_SetItem(row.ptr(), name.ptr(), cell) != 0) return nullptr;
    }
    ++dicts.next_;
    return row.release().ptr();
  }

 private:
  nb::dict blank_;  // has the names in order, and is copied without hashing them
  std::vector<std::pair<nb::object, nb::list>> columns_;
  Py_ssize_t rows_;
  Py_ssize_t next_ = 0;
};

/// The bytes that a value adds to a block, or 0 unless it is of a built-in type that cannot change.
int64_t plain_bytes(PyObject* value) {
  constexpr int64_t kWord = 8;
  if (PyUnicode_CheckExact(value)) return kWord + PyUnicode_GET_LENGTH(value);
  if (PyBytes_CheckExact(value)) return kWord + PyBytes_GET_SIZE(value);
  const bool word = PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
                    value == Py_None;
  return word ? kWord : 0;
}

/// Returns the bytes added, or 0 having done nothing if the row is not a dict of plain values under
/// exactly the columns' names.
int64_t append_if_plain(PyObject* row, const nb::dict& columns, std::vector<PyObject*>& lists) {
  if (!PyDict_CheckExact(row) || PyDict_GET_SIZE(row) != PyDict_GET_SIZE(columns.ptr())) return 0;
  lists.clear();
  int64_t bytes = 0;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(row, &at, &name, &value) != 0;) {
    const int64_t size = plain_bytes(value);
    if (size == 0 || !PyUnicode_CheckExact(name)) return 0;
    lists.push_back(PyDict_GetItem(columns.ptr(), name));
    if (lists.back() == nullptr) return 0;
    bytes += size;
  }
  auto list = lists.begin();
  for (Py_ssize_t at = 0; PyDict_Next(row, &at, &name, &value) != 0;) {
    if (PyList_Append(*list++, value) != 0) throw nb::python_error();
  }
  return bytes;
}

nb::tuple append_plain_results(nb::handle items, nb::handle call, const nb::dict& columns,
                               nb::list origins, int64_t room) {
  if (PyIter_Check(items.ptr()) == 0) throw nb::type_error("expected an iterator");
  std::vector<PyObject*> lists;
  int64_t bytes = 0;
  while (bytes < room) {
    const nb::object numbered = nb::steal(PyIter_Next(items.ptr()));
    if (!numbered.is_valid()) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      break;
    }
    PyObject* item = PyTuple_GetItem(numbered.ptr(), 1);
    if (item == nullptr) throw nb::python_error();
    const nb::handle origin = PyTuple_GET_ITEM(numbered.ptr(), 0);
    const nb::object result = checked(PyObject_CallOneArg(call.ptr(), item));
    const int64_t added = append_if_plain(result.ptr(), columns, lists);
    if (added == 0) return nb::make_tuple(bytes, nb::make_tuple(result, origin));
    origins.append(origin);
    bytes += added;
  }
  return nb::make_tuple(bytes, nb::none());
}

}  // namespace

void bind_rows(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
                                {Py_tp_iternext, reinterpret_cast<void*>(RowDicts::next)},
                                {0, nullptr}};
  nb::class_<RowDicts>(module, "RowDicts", nb::type_slots(slots))
      .def(nb::init<const nb::dict&, Py_ssize_t>());
  module.def("append_plain_results", append_plain_results);
}

}  // namespace headrace::bindings
