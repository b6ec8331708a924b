# Defines the C++ library, headrace::headrace, and installs it as a CMake package. In a wheel that
# lies inside the Python package.

include(CMakePackageConfigHelpers)

# From an archive, the linker would leave out what the library offers and does not use itself.
add_library(headrace SHARED $<TARGET_OBJECTS:headrace_api> $<TARGET_OBJECTS:headrace_stats>)
set_target_properties(headrace PROPERTIES LINKER_LANGUAGE CXX)
add_library(headrace::headrace ALIAS headrace)
target_link_libraries(
  headrace
  PUBLIC headrace::arrow Threads::Threads
  PRIVATE headrace_api)
target_link_options(headrace PRIVATE LINKER:--no-undefined)
target_compile_features(headrace PUBLIC cxx_std_20)
target_include_directories(headrace PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

if(SKBUILD)
  set(home headrace/)
  set(installed_pyarrow "\${CMAKE_CURRENT_LIST_DIR}/../../../../pyarrow")
  set_target_properties(headrace PROPERTIES INSTALL_RPATH "$ORIGIN/../../pyarrow")
elseif(HEADRACE_WHEEL_LIBRARIES)
  set(installed_pyarrow "${HEADRACE_PYARROW_DIR}")
  set_target_properties(headrace PROPERTIES INSTALL_RPATH "${HEADRACE_PYARROW_DIR}")
else()
  set_target_properties(headrace PROPERTIES INSTALL_RPATH "$<TARGET_FILE_DIR:Arrow::arrow_shared>")
endif()

configure_file(cmake/headrace-config.cmake.in headrace-config.cmake @ONLY)
write_basic_package_version_file(headrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(
  TARGETS headrace
  EXPORT headrace-targets
  LIBRARY DESTINATION ${home}lib
  INCLUDES DESTINATION ${home}include)
install(DIRECTORY include/headrace DESTINATION ${home}include)
install(EXPORT headrace-targets NAMESPACE headrace:: DESTINATION ${home}lib/cmake/headrace)
install(FILES cmake/Arrow.cmake "${PROJECT_BINARY_DIR}/headrace-config.cmake"
              "${PROJECT_BINARY_DIR}/headrace-config-version.cmake"
        DESTINATION ${home}lib/cmake/headrace)
