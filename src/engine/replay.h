#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace headrace {

/// How far a task has come. Its inputs are the blocks of its source, or else its one batch.
struct Progress {
  int64_t inputs = 0;  ///< Those whose output has all been delivered.
  uint64_t input_digest = 0;
  int64_t outputs = 0;  ///< The blocks that have been delivered of the next input.
  uint64_t output_digest = 0;
  int32_t failures = 0;  ///< The attempts that have ended here.
  static auto fields(auto& s) {
    return std::tie(s.inputs, s.input_digest, s.outputs, s.output_digest, s.failures);
  }
};

/// Follows one attempt at a task, and tells what is new from what an earlier attempt delivered.
///
/// Finished inputs are passed over. The unfinished one is run again, and the blocks that it had
/// delivered are dropped. Where going on could lose or repeat a row, the methods throw Error.
class Replay {
 public:
  /// Unless `stage` `expands`, one block is taken to be all that came of its input if it is all
  /// that comes again. So a plain function may be random.
  Replay(Progress earlier, std::string stage, bool expands)
      : earlier_(earlier), stage_(std::move(stage)), strict_(expands || earlier.outputs > 1) {}

  /// Returns whether the input needs to be run. If so, `end_input` or `give_up_input` follows.
  [[nodiscard]] bool begin_input(int64_t rows);
  /// Returns whether the block is to be delivered.
  [[nodiscard]] bool add_output(uint64_t digest);
  void end_input();
  void give_up_input();
  void end_task() const;

  [[nodiscard]] int64_t outputs_of_input() const { return now_.outputs; }
  /// Where the next attempt would resume.
  [[nodiscard]] const Progress& progress() const;

 private:
  [[nodiscard]] bool is_repeating() const { return now_.inputs == earlier_.inputs; }
  [[noreturn]] void throw_inputs_differ() const;
  [[noreturn]] void throw_outputs_differ() const;

  Progress earlier_;
  std::string stage_;
  bool strict_;
  Progress now_;
  int64_t input_rows_ = 0;
  bool differs_ = false;
};

}  // namespace headrace
