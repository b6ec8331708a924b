cmake_minimum_required(VERSION 3.25)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(headrace VERSION ${version} LANGUAGES CXX)

option(HEADRACE_PYTHON "Build the Python extension" OFF)
option(HEADRACE_TESTS "Build the C++ tests" OFF)
option(HEADRACE_BENCHMARKS "Build the C++ benchmarks" OFF)
option(HEADRACE_FUZZ "Build the libFuzzer targets, which needs clang" OFF)
option(HEADRACE_STRICT "Treat warnings as errors" OFF)
set(HEADRACE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# With CMAKE_UNITY_BUILD each folder is one unit, which compiles Arrow's templates once for it.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

if(HEADRACE_SANITIZE)
  add_compile_options(-fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${HEADRACE_SANITIZE})
endif()

if(HEADRACE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
if(HEADRACE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
include(cmake/Arrow.cmake)

add_library(headrace_base INTERFACE)
target_include_directories(headrace_base INTERFACE include src)
target_link_libraries(headrace_base INTERFACE Threads::Threads)
# g++ 12 sees overlaps and overflows in std::string and std::variant that are not there.
target_compile_options(
  headrace_base
  INTERFACE -Wall -Wextra -Wno-missing-field-initializers
            $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
            $<$<BOOL:${HEADRACE_STRICT}>:-Werror>)

# Each folder of src/ is one library, which depends only on folders named before it.
function(headrace_folder name)
  file(GLOB sources CONFIGURE_DEPENDS "src/${name}/*.cc")
  add_library(headrace_${name} STATIC ${sources})
  target_link_libraries(headrace_${name} PUBLIC ${ARGN})
endfunction()

headrace_folder(os headrace_base)
headrace_folder(memory headrace_os headrace::arrow)
headrace_folder(block headrace_memory)
headrace_folder(position headrace_block)
headrace_folder(io headrace_block)
headrace_folder(stats headrace_io)
headrace_folder(write headrace_io)
headrace_folder(ops headrace_block)
headrace_folder(derive headrace_io headrace_ops headrace_position)
headrace_folder(plan headrace_derive)
headrace_folder(sched headrace_position)
headrace_folder(engine headrace_plan headrace_sched headrace_stats)
headrace_folder(cluster headrace_engine)
headrace_folder(node headrace_cluster)
headrace_folder(api headrace_engine headrace_write)
include(cmake/Library.cmake)

# Arrow's folder of headers may have GNU's iconv.h, as conda's does, which then hides the C library's.
if(TARGET Arrow::arrow_shared)
  find_library(HEADRACE_ICONV iconv)
  target_link_libraries(headrace_io PRIVATE $<$<BOOL:${HEADRACE_ICONV}>:${HEADRACE_ICONV}>)
endif()

if(HEADRACE_PYTHON)
  add_subdirectory(bindings)
endif()
if(HEADRACE_BENCHMARKS)
  add_subdirectory(benchmarks/cpp)
endif()
if(HEADRACE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(HEADRACE_TESTS OR HEADRACE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
