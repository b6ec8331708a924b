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
    if (replay.add_output(1, output) == 0) delivered.push_back(output);
  }
  if (finishes) replay.end_input();
  return delivered;
}

Progress after(const Digests& finished, const Digests& unfinished) {
  Replay replay({}, "f", false);
  run_input(replay, finished);
  run_input(replay, unfinished, /*finishes=*/false);
  return replay.progress();
}

TEST(Replay, DeliversOnlyWhatComesAfterTheEarlierAttempt) {
  Replay replay(after({1, 2}, {3, 4}), "f", false);
  EXPECT_EQ(run_input(replay, {8, 9}), Digests{});
  EXPECT_EQ(run_input(replay, {3, 4, 5}), Digests{5});
  EXPECT_EQ(run_input(replay, {6}), Digests{6});
  EXPECT_NO_THROW(replay.end_task());
}

TEST(Replay, RefusesOtherOrFewerOutputsBeforeItDeliversAny) {
  for (const Digests& outputs : {Digests{4, 3, 5}, Digests{3}, Digests{}}) {
    Replay replay(after({1}, {3, 4}), "f", false);
    run_input(replay, {});
    EXPECT_THROW(run_input(replay, outputs), Error);
    EXPECT_EQ(replay.progress().rows, 2);
  }
}

TEST(Replay, RowsThatAreKeptMayHaveOtherValuesAndBlocks) {
  Replay replay(after({1}, {3, 4, 5}), "f", /*keeps_places=*/true);
  run_input(replay, {});
  ASSERT_TRUE(replay.begin_input(10));
  EXPECT_EQ(replay.add_output(2, 7), 2);
  EXPECT_EQ(replay.add_output(5, 8), 1);
  EXPECT_EQ(replay.add_output(3, 9), 0);
}

TEST(Replay, RefusesASourceThatHasChanged) {
  EXPECT_THROW((void)Replay(after({1}, {}), "f", false).begin_input(11), Error);
  EXPECT_THROW(Replay(after({1}, {}), "f", false).end_task(), Error);
}

TEST(Replay, ForgetsFailuresOnlyOnceItHasComeFurther) {
  Progress earlier = after({1}, {3});
  earlier.failures = 2;
  Replay replay(earlier, "f", false);
  run_input(replay, {});
  run_input(replay, {3}, /*finishes=*/false);
  EXPECT_EQ(replay.progress().failures, 2);
  EXPECT_EQ(replay.add_output(1, 4), 0);
  EXPECT_EQ(replay.progress().failures, 0);
}

}  // namespace
}  // namespace headrace
