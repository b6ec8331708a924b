#include "engine/replay.h"

#include "block/digest.h"
#include "headrace/error.h"

namespace headrace {

bool Replay::begin_input(int64_t rows) {
  input_rows_ = rows;
  if (now_.inputs >= earlier_.inputs) return true;
  give_up_input();
  if (is_repeating() && now_.input_digest != earlier_.input_digest) throw_inputs_differ();
  return false;
}

bool Replay::add_output(uint64_t digest) {
  const int64_t outputs = now_.outputs + 1;
  const uint64_t so_far = mix(now_.output_digest, digest);
  const bool is_new = !is_repeating() || outputs > earlier_.outputs;
  if (!is_new && outputs == earlier_.outputs) differs_ = so_far != earlier_.output_digest;
  if (differs_ && (strict_ || is_new)) throw_outputs_differ();
  now_.outputs = outputs;
  now_.output_digest = so_far;
  return is_new;
}

void Replay::end_input() {
  if (strict_ && is_repeating() && now_.outputs < earlier_.outputs) throw_outputs_differ();
  give_up_input();
}

void Replay::give_up_input() {
  now_ = {.inputs = now_.inputs + 1, .input_digest = mix(now_.input_digest, input_rows_)};
  differs_ = false;
}

void Replay::end_task() const {
  if (std::tie(now_.inputs, now_.outputs) < std::tie(earlier_.inputs, earlier_.outputs)) {
    throw_inputs_differ();
  }
}

const Progress& Replay::progress() const {
  return std::tie(now_.inputs, now_.outputs) > std::tie(earlier_.inputs, earlier_.outputs)
             ? now_
             : earlier_;
}

void Replay::throw_inputs_differ() const {
  throw Error(ErrorKind::kEngine, "a task of " + stage_ +
                                      " cannot be resumed, because its source now gives other "
                                      "rows. Were its files changed?");
}

void Replay::throw_outputs_differ() const {
  throw Error(ErrorKind::kEngine,
              "a task of " + stage_ +
                  " cannot be resumed: it had delivered part of one batch's output, and gave "
                  "other rows when that batch was run again. Seed any randomness from the batch.");
}

}  // namespace headrace
