find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(
    googletest
    GIT_REPOSITORY https://github.com/google/googletest.git
    GIT_TAG v1.15.2
    GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

# One program for each folder of src/ that has tests, linked to that folder alone.
function(headrace_test folder library)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_executable(${folder}_test ${sources} thread_sanitizer.cc)
  target_include_directories(${folder}_test PRIVATE .)
  target_link_libraries(${folder}_test PRIVATE ${library} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600)
endfunction()

foreach(folder os memory block position write ops plan sched stats engine cluster node)
  headrace_test(${folder} headrace_${folder})
endforeach()
# As a user has it: only the public headers, and the shared library.
headrace_test(api headrace::headrace)

# The manual's program must print its last comment.
set(page "${PROJECT_SOURCE_DIR}/docs/cpp.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
file(READ "${page}" text)
string(REGEX MATCH "```cpp\n([^`]*// ([^\n]*)[^`]*)```" text "${text}")
set(printed "${CMAKE_MATCH_2}")
file(CONFIGURE OUTPUT manual.cc CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(manual_test "${CMAKE_CURRENT_BINARY_DIR}/manual.cc" thread_sanitizer.cc)
target_link_libraries(manual_test PRIVATE headrace::headrace)
add_test(NAME manual COMMAND manual_test)
set_tests_properties(manual PROPERTIES PASS_REGULAR_EXPRESSION "^${printed}\n?$")
