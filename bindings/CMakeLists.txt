execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE
  OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
# It converts variants, which other files bind as opaque classes.
set_source_files_properties(derived.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE headrace_node headrace_write Python::NumPy)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/../pyarrow")
install(TARGETS _core LIBRARY DESTINATION headrace)
