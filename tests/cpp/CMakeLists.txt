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
function(headrace_test folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_executable(${folder}_test ${sources} thread_sanitizer.cc)
  target_include_directories(${folder}_test PRIVATE .)
  target_link_libraries(${folder}_test PRIVATE headrace_${folder} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600)
endfunction()

foreach(folder os memory block position write ops plan sched engine cluster node)
  headrace_test(${folder})
endforeach()
