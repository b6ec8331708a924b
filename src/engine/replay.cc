#include "engine/replay.h"

#include <algorithm>

#include "block/digest.h"
#include "headrace/error.h"

namespace headrace {

bool Replay::begin_input(int64_t rows) {
  input_rows_ = rows;
  in_input_ = true;
  if (now_.inputs >= earlier_.inputs) return true;
  give_up_input();
  if (now_.inputs == earlier_.inputs && now_.input_digest != earlier_.input_digest) {
    throw_inputs_differ();
  }
  return false;
}

int64_t Replay::rows_to_repeat() const {
  return now_.inputs == earlier_.inputs ? std::max<int64_t>(earlier_.rows - now_.rows, 0) : 0;
}

bool Replay::needs_digest(bool ends_input) const {
  return !keeps_places_ && (!ends_input || rows_to_repeat() > 0);
}

int64_t Replay::add_output(int64_t rows, uint64_t digest) {
  const int64_t left = rows_to_repeat();
  const uint64_t so_far = mix(now_.output_digest, digest);
  if (!keeps_places_ && left > 0 && rows >= left &&
      (rows > left || so_far != earlier_.output_digest)) {
    throw_outputs_differ();
  }
  now_.rows += rows;
  now_.output_digest = so_far;
  return std::min(rows, left);
}

void Replay::end_input() {
  if (rows_to_repeat() > 0) throw_outputs_differ();
  give_up_input();
}

void Replay::give_up_input() {
  now_ = {.inputs = now_.inputs + 1, .input_digest = mix(now_.input_digest, input_rows_)};
  in_input_ = false;
}

void Replay::end_task() const {
  if (std::tie(now_.inputs, now_.rows) < std::tie(earlier_.inputs, earlier_.rows)) {
    throw_inputs_differ();
  }
}

const Progress& Replay::progress() const {
  return std::tie(now_.inputs, now_.rows) > std::tie(earlier_.inputs, earlier_.rows) ? now_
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
