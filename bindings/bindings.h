#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "block/block.h"
#include "gil.h"

namespace headrace::bindings {

namespace nb = nanobind;

void bind_errors();
void bind_batch(nb::module_& module);
void bind_processes(nb::module_& module);
void bind_cluster(nb::module_& module);
void bind_derived(nb::module_& module);
void bind_positions(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_storage(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_numpy_batches(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_worker(nb::module_& module);
void bind_features(nb::module_& module);
void bind_inspect(nb::module_& module);
void bind_text(nb::module_& module);
void bind_write(nb::module_& module);

/// Takes the new reference that a call of Python's C API returned, or throws its error.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

/// How a schema crosses to Python: as a batch with no rows, or None.
std::optional<Block> empty_batch(const Schema& schema);

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> to_strings(const std::vector<nb::bytes>& items) {
  std::vector<std::string> strings;
  strings.reserve(items.size());
  for (const nb::bytes& item : items) strings.push_back(to_string(item));
  return strings;
}

inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

/// For text that may quote a path or a damaged file, and so need not be UTF-8.
inline nb::object to_text(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

}  // namespace headrace::bindings
