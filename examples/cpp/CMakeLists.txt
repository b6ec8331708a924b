# A project of its own, which uses an installed Headrace:
#
#   cmake -S examples/cpp -B build/examples -Dheadrace_DIR="$(headrace --cmake-dir)"
#   cmake --build build/examples && ctest --test-dir build/examples

cmake_minimum_required(VERSION 3.25)
project(headrace_examples LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT TARGET headrace::headrace)
  find_package(headrace REQUIRED)
endif()
enable_testing()

function(example name)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE headrace::headrace ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

example(backpressure)
example(parquet_split)
example(tensor_ingest)

find_path(XGBOOST_INCLUDE_DIR xgboost/c_api.h)
find_library(XGBOOST_LIBRARY xgboost)
if(XGBOOST_INCLUDE_DIR AND XGBOOST_LIBRARY)
  example(boosted_trees ${XGBOOST_LIBRARY})
  target_include_directories(boosted_trees SYSTEM PRIVATE ${XGBOOST_INCLUDE_DIR})
else()
  message(STATUS "XGBoost's C library was not found, so boosted_trees is left out")
endif()
