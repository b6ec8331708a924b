find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  include(FetchContent)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  FetchContent_Declare(
    benchmark
    GIT_REPOSITORY https://github.com/google/benchmark.git
    GIT_TAG v1.9.1
    GIT_SHALLOW ON)
  FetchContent_MakeAvailable(benchmark)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(micro_benchmarks ${sources}
                                ${PROJECT_SOURCE_DIR}/tests/cpp/cluster/simulated_cluster.cc)
set_target_properties(micro_benchmarks PROPERTIES UNITY_BUILD OFF)
target_include_directories(micro_benchmarks PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
target_link_libraries(micro_benchmarks PRIVATE headrace_cluster benchmark::benchmark_main)

add_executable(cpp_ingest ingest/ingest.cc)
target_link_libraries(cpp_ingest PRIVATE headrace::headrace)
