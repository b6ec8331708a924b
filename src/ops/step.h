#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "ops/aggregate.h"

// The transforms of a plan, as plain data that can cross processes.

namespace headrace {

struct SelectColumns {
  std::vector<std::string> names;
  static auto fields(auto& s) { return std::tie(s.names); }
};

struct DropColumns {
  std::vector<std::string> names;
  static auto fields(auto& s) { return std::tie(s.names); }
};

struct RenameColumns {
  std::vector<std::string> from;
  std::vector<std::string> to;
  static auto fields(auto& s) { return std::tie(s.from, s.to); }
};

/// Adds columns, or replaces them in their places. Each is computed from the step's input.
struct WithColumns {
  std::vector<std::string> names;
  std::vector<std::string> values;  ///< Encoded expressions.
  static auto fields(auto& s) { return std::tie(s.names, s.values); }
};

/// Keeps the rows for which an expression is true.
struct Filter {
  std::string condition;  ///< Encoded.
  static auto fields(auto& s) { return std::tie(s.condition); }
};

/// Widens each block to a schema.
struct Conform {
  std::string schema;  ///< Encoded.
  static auto fields(auto& s) { return std::tie(s.schema); }
};

struct Limit {
  int64_t rows = 0;
  static auto fields(auto& s) { return std::tie(s.rows); }
};

/// An amount of something that only some nodes of a cluster have.
struct Resource {
  std::string name;
  double amount = 0;
  bool operator==(const Resource&) const = default;
  static auto fields(auto& s) { return std::tie(s.name, s.amount); }
};

struct Concurrency {
  int32_t at_start = 0;  ///< Workers to start before there is input for them.
  int32_t most = 0;      ///< 0 leaves it to the engine: one for each core.
  int32_t lanes = 1;  ///< Tasks that each worker has at once. Only a stateful Udf has more than 1.
  double gpus = 0;    ///< For each worker. Only a stateful Udf has any.
  int32_t retries = 3;  ///< Further attempts at a task that gets no further; negative for any.
  std::vector<Resource> needs;  ///< For each worker, beside its GPUs.
  bool operator==(const Concurrency&) const = default;
  static auto fields(auto& s) {
    return std::tie(s.at_start, s.most, s.lanes, s.gpus, s.retries, s.needs);
  }
};

constexpr bool allows_retry(int32_t retries, int64_t failures) {
  return retries < 0 || failures <= retries;
}

/// A user's function, which only a UdfHost can run.
struct Udf {
  std::string payload;
  int64_t batch_rows = 0;   ///< 0 takes each block as it is.
  bool keeps_rows = false;  ///< One row out for each row in.
  bool stateful = false;    ///< Built once in each worker, which then serves no other pipeline.
  bool expands = false;     ///< It may make many blocks of one, as a generator does.
  Concurrency concurrency;
  bool keeps_places = false;  ///< Its nth row out is made of its nth row in.
  static auto fields(auto& s) {
    return std::tie(s.payload, s.batch_rows, s.keeps_rows, s.stateful, s.expands, s.concurrency,
                    s.keeps_places);
  }
};

struct Step {
  std::string name;
  std::variant<SelectColumns, DropColumns, Conform, Limit, Udf, Fold, RenameColumns, WithColumns,
               Filter>
      op;
  static auto fields(auto& s) { return std::tie(s.name, s.op); }
};

inline bool is_limit(const Step& step) { return std::holds_alternative<Limit>(step.op); }

inline bool expands(const Step& step) {
  const auto* udf = std::get_if<Udf>(&step.op);
  return udf != nullptr && udf->expands;
}

/// Whether it gives one row for each.
inline bool keeps_rows(const Step& step) {
  const auto* udf = std::get_if<Udf>(&step.op);
  if (udf != nullptr) return udf->keeps_rows;
  return !is_limit(step) && !std::holds_alternative<Fold>(step.op) &&
         !std::holds_alternative<Filter>(step.op);
}

/// Whether it also keeps their order, which a function on batches never promises.
inline bool keeps_places(const Step& step) {
  const auto* udf = std::get_if<Udf>(&step.op);
  return udf != nullptr ? udf->keeps_places : keeps_rows(step);
}

}  // namespace headrace
