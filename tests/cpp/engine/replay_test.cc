#include "engine/replay.h"

#include <gtest/gtest.h>

#include <vector>

#include "headrace/error.h"

namespace headrace {
namespace {

using Digests = std::vector<uint64_t>;

/// Returns the outputs that are delivered.
Digests run_input(Replay& replay, const Digests& outputs, bool finishes = true) {
  Digests delivered;
  if (!replay.begin_input(10)) return delivered;
  for (const uint64_t output : outputs) {
    if (replay.add_output(output)) delivered.push_back(output);
  }
  if (finishes) replay.end_input();
  return delivered;
}

Progress after(const Digests& finished, const Digests& unfinished) {
  Replay replay({}, "f", true);
  run_input(replay, finished);
  run_input(replay, unfinished, /*finishes=*/false);
  return replay.progress();
}

TEST(Replay, DeliversOnlyWhatComesAfterTheEarlierAttempt) {
  Replay replay(after({1, 2}, {3, 4}), "f", true);
  EXPECT_EQ(run_input(replay, {8, 9}), Digests{});
  EXPECT_EQ(run_input(replay, {3, 4, 5}), Digests{5});
  EXPECT_EQ(run_input(replay, {6}), Digests{6});
  EXPECT_NO_THROW(replay.end_task());
}

TEST(Replay, RefusesOtherOrFewerOutputsBeforeItDeliversAny) {
  for (const Digests& outputs : {Digests{4, 3, 5}, Digests{3}, Digests{}}) {
    Replay replay(after({1}, {3, 4}), "f", true);
    run_input(replay, {});
    EXPECT_THROW(run_input(replay, outputs), Error);
    EXPECT_EQ(replay.progress().outputs, 2);
  }
}

TEST(Replay, APlainFunctionMayGiveAnotherBlockButNoSecond) {
  Replay one(after({1}, {3}), "f", false);
  run_input(one, {});
  EXPECT_EQ(run_input(one, {7}), Digests{});
  Replay two(after({1}, {3}), "f", false);
  run_input(two, {});
  EXPECT_THROW(run_input(two, {7, 8}), Error);
}

TEST(Replay, RefusesASourceThatHasChanged) {
  EXPECT_THROW((void)Replay(after({1}, {}), "f", true).begin_input(11), Error);
  EXPECT_THROW(Replay(after({1}, {}), "f", true).end_task(), Error);
}

TEST(Replay, ForgetsFailuresOnlyOnceItHasComeFurther) {
  Progress earlier = after({1}, {3});
  earlier.failures = 2;
  Replay replay(earlier, "f", true);
  run_input(replay, {});
  run_input(replay, {3}, /*finishes=*/false);
  EXPECT_EQ(replay.progress().failures, 2);
  EXPECT_TRUE(replay.add_output(4));
  EXPECT_EQ(replay.progress().failures, 0);
}

}  // namespace
}  // namespace headrace
