#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "headrace/function.h"
#include "ops/operator.h"

namespace headrace::data::detail {

/// Runs the functions that some FunctionScope holds, on the engine's threads.
UdfHost& function_host();

/// Whether the caller is one of those threads.
bool is_worker_thread();

/// Lends functions to the engine, for as long as it exists. Thread-safe.
class FunctionScope {
 public:
  struct Shared;

  FunctionScope();
  FunctionScope(const FunctionScope&) = delete;
  FunctionScope& operator=(const FunctionScope&) = delete;
  /// Waits until every worker has let go of them, so their pipelines must have been stopped.
  ~FunctionScope();

  /// Returns the payload of its Udf.
  std::string add(std::shared_ptr<const BatchFunction> function);
  /// Throws the function's own exception, if the error stands for one.
  void rethrow(const Error& error) const;

 private:
  uint64_t id_;
  uint32_t generation_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace headrace::data::detail
