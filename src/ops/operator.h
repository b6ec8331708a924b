#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "block/block.h"
#include "headrace/error.h"
#include "ops/step.h"
#include "ops/step_clock.h"

namespace headrace {

/// An operator's error after which its user wants the input to be tried again.
class RetriableError : public Error {
 public:
  using Error::Error;
};

/// Turns one block into any number of blocks. Each worker has its own, used by one thread.
class Operator {
 public:
  virtual ~Operator() = default;
  /// A block with no rows carries only its schema.
  virtual void process(Block block, const Emit& emit) = 0;
  /// Whether the block that it is emitting is sure to be the last that comes of its input.
  [[nodiscard]] virtual bool emits_last() const = 0;
};

/// The way in for the users' functions, in any language.
class UdfHost {
 public:
  virtual ~UdfHost() = default;
  /// Takes on the settings of the process that made the plan, with `threads` for native pools
  /// and the `gpus` that this process is to use.
  virtual void enter(const std::string& environment, int threads,
                     const std::vector<std::string>& gpus) = 0;
  /// Returns one operator for neighbouring Udf steps, so that it can skip conversions between them.
  /// It is called again for each further lane, whose operator shares the first one's functions.
  /// The operator calls `enter_step` with a step's index when it turns to that one.
  virtual std::unique_ptr<Operator> open(const std::vector<Step>& steps, int64_t block_bytes,
                                         std::function<void(size_t)> enter_step) = 0;
  /// Calls `serve` on this thread, a further lane's, with whatever the language keeps for a thread.
  virtual void run_lane(const std::function<void()>& serve) = 0;
};

/// Operators that run one after another on the same thread, while a block is in the cache.
class OperatorChain final : public Operator {
 public:
  /// `steps` holds no Limit, which is the scheduler's. `host` may be null if it holds no Udf.
  OperatorChain(const std::vector<Step>& steps, UdfHost* host, int64_t block_bytes,
                StepClock& clock);

  void process(Block block, const Emit& emit) override { run_from(0, std::move(block), emit); }
  [[nodiscard]] bool emits_last() const override;

 private:
  void run_from(size_t index, Block block, const Emit& emit);

  StepClock& clock_;
  std::vector<std::unique_ptr<Operator>> operators_;
  std::vector<size_t> parts_;  // of the clock, for each operator's first step
};

}  // namespace headrace
