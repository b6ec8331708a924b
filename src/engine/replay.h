#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace headrace {

/// How far a task has come. Its inputs are the blocks of its source, or else its one batch.
struct Progress {
  int64_t inputs = 0;  ///< Those whose output has all been delivered.
  uint64_t input_digest = 0;
  int64_t rows = 0;  ///< The rows that have been delivered of the next input.
  uint64_t output_digest = 0;
  int32_t failures = 0;  ///< The attempts that have ended here.
  static auto fields(auto& s) {
    return std::tie(s.inputs, s.input_digest, s.rows, s.output_digest, s.failures);
  }
};

/// Follows one attempt at a task, and tells what is new from what an earlier attempt delivered.
///
/// Finished inputs are passed over. The unfinished one is run again, and the rows that it had
/// delivered are dropped. Where going on could lose or repeat a row, the methods throw Error.
class Replay {
 public:
  /// If `stage` `keeps_places`, a row is known by its place, and its values may be random.
  /// Otherwise the blocks that come again must be the same.
  Replay(Progress earlier, std::string stage, bool keeps_places)
      : earlier_(earlier), stage_(std::move(stage)), keeps_places_(keeps_places) {}

  /// Returns whether the input needs to be run. If so, `end_input` or `give_up_input` follows.
  [[nodiscard]] bool begin_input(int64_t rows);
  /// Whether `add_output` has a use for a block's digest.
  [[nodiscard]] bool needs_digest(bool ends_input) const;
  /// Returns how many of the block's first rows were delivered before.
  [[nodiscard]] int64_t add_output(int64_t rows, uint64_t digest);
  void end_input();
  void give_up_input();
  void end_task() const;

  [[nodiscard]] bool in_input() const { return in_input_; }
  /// Where the next attempt would resume.
  [[nodiscard]] const Progress& progress() const;

 private:
  [[nodiscard]] int64_t rows_to_repeat() const;
  [[noreturn]] void throw_inputs_differ() const;
  [[noreturn]] void throw_outputs_differ() const;

  Progress earlier_;
  std::string stage_;
  bool keeps_places_;
  Progress now_;
  int64_t input_rows_ = 0;
  bool in_input_ = false;
};

}  // namespace headrace
