#include "stats/stats.h"

#include <gtest/gtest.h>

#include "stats/figures.h"
#include "stats/tally.h"

namespace headrace {
namespace {

using std::chrono::milliseconds;

ConsumerStats consumer(int32_t rank, double starved, double first_delay = 0.01) {
  return {.rank = rank,
          .batches = 100,
          .rows = 1000,
          .seconds = 10,
          .starved_seconds = starved,
          .first_delay = first_delay};
}

/// A read and a function, fused, that kept one consumer waiting for nine of ten seconds.
Stats starved_pass(Seconds holdup, double reading = 1, double calling = 9) {
  return {.seconds = 10,
          .cores = 4,
          .stages = {{.name = "Read->MapBatches(f)",
                      .workers = 4,
                      .tasks = 100,
                      .holdup = holdup,
                      .steps = {{"Read", StepKind::kRead, reading},
                                {"MapBatches(f)", StepKind::kFunction, calling}}}},
          .consumers = {consumer(0, 9)}};
}

TEST(VerdictTest, NamesTheSlowestStepOfAFusedStage) {
  const Verdict function = starved_pass({.busy = 9}).verdict();
  EXPECT_EQ(function.bottleneck, Bottleneck::kTransform);
  EXPECT_EQ(function.subject, "MapBatches(f)");
  const Verdict read = starved_pass({.busy = 9}, 8, 2).verdict();
  EXPECT_EQ(read.bottleneck, Bottleneck::kRead);
  EXPECT_EQ(read.subject, "Read");
}

TEST(VerdictTest, TellsTheCausesOfWaitingApart) {
  EXPECT_EQ(starved_pass({.busy = 1, .input = 8}).verdict().bottleneck, Bottleneck::kRead);
  EXPECT_EQ(starved_pass({.busy = 5, .memory = 4}).verdict().bottleneck, Bottleneck::kMemory);
  EXPECT_EQ(starved_pass({.busy = 5, .order = 4}).verdict().bottleneck, Bottleneck::kOrder);
  EXPECT_EQ(starved_pass({.busy = 8, .order = 1}).verdict().bottleneck, Bottleneck::kTransform);
}

TEST(VerdictTest, AdvisesMoreWorkersOrTasksOnlyWhereTheyWereShort) {
  Stats stats = starved_pass({.busy = 9});
  EXPECT_NE(stats.verdict().text.find("Make it faster"), std::string::npos);
  stats.stages[0].workers = 1;
  EXPECT_NE(stats.verdict().text.find("1 worker on 4 cores"), std::string::npos);
  stats.stages[0].workers = 4;
  stats.stages[0].tasks = 2;
  EXPECT_NE(stats.verdict().text.find("only 2 tasks for 4 workers"), std::string::npos);
}

TEST(VerdictTest, ASlowStartDoesNotHideASlowConsumer) {
  Stats stats = starved_pass({.busy = 3});
  stats.consumers = {consumer(0, 3.1, /*first_delay=*/3)};
  EXPECT_EQ(stats.verdict().bottleneck, Bottleneck::kConsumer);
  stats.consumers = {consumer(0, 8, /*first_delay=*/8)};
  EXPECT_EQ(stats.verdict().bottleneck, Bottleneck::kTransform);
}

TEST(VerdictTest, StartingWorkersIsBlamedOnlyIfItIsNearlyAllOfThePass) {
  const auto after_start_of = [](double seconds) {
    Stats stats = starved_pass({.busy = 10}, 0, 10 - seconds);
    stats.stages[0].steps.push_back({"setting up", StepKind::kSetUp, 4 * seconds});
    stats.consumers = {consumer(0, 10, seconds)};
    return stats.verdict();
  };
  EXPECT_EQ(after_start_of(7).subject, "MapBatches(f)");
  EXPECT_NE(after_start_of(9.5).text.find("took long to start"), std::string::npos);
}

TEST(VerdictTest, OneSlowConsumerHoldsUpOnlyAnEqualSplit) {
  Stats stats = starved_pass({.busy = 9});
  stats.consumers = {consumer(0, 9), consumer(1, 0.1), consumer(2, 9)};
  EXPECT_EQ(stats.verdict().bottleneck, Bottleneck::kTransform);
  stats.equal = true;
  EXPECT_EQ(stats.verdict().subject, "consumer 1");
  stats = starved_pass({.busy = 1});
  stats.equal = true;
  EXPECT_EQ(stats.verdict().subject, "another consumer");
}

TEST(VerdictTest, ASlowConsumerIsNamedThoughTheOthersHaveRunAheadAndLeft) {
  Stats stats = starved_pass({.busy = 0.01});
  stats.equal = true;
  stats.consumers = {consumer(0, 0.002), consumer(1, 0.01)};
  stats.consumers[0].seconds = 0.004;
  EXPECT_EQ(stats.verdict().subject, "consumer 1");
  stats.consumers[0].seconds = 9.9;
  EXPECT_EQ(stats.verdict().subject, "the consumers");
}

TEST(VerdictTest, AdvisesAConsumerByWhatItDid) {
  const auto advice = [](ConsumerStats only) {
    Stats stats = starved_pass({.busy = 1});
    stats.stages[0].steps[0].kind = StepKind::kRearrange;
    stats.consumers = {only};
    return stats.verdict().text;
  };
  EXPECT_NE(advice({.role = ConsumerRole::kWrite, .seconds = 10}).find("faster codec"),
            std::string::npos);
  EXPECT_NE(advice({.seconds = 10, .batching_seconds = 8}).find("local shuffle"),
            std::string::npos);
  EXPECT_NE(advice(consumer(0, 4.5, 4.5)).find("first batch took 45%"), std::string::npos);
}

TEST(TallyTest, CountsTheBatchesThatWereAtHandAsNoDelay) {
  Tally tally{};
  for (int batch = 0; batch < 100; ++batch) {
    if (batch % 10 == 0) tally.add_delay(milliseconds(batch == 50 ? 900 : 20));
    tally.add_batch(3);
  }
  const ConsumerStats stats = tally.read();
  EXPECT_EQ(std::pair(stats.batches, stats.rows), (std::pair<int64_t, int64_t>(100, 300)));
  EXPECT_EQ(stats.p50_delay, 0);
  EXPECT_NEAR(stats.p95_delay, 0.020, 0.002);
  EXPECT_DOUBLE_EQ(stats.first_delay, 0.020);
  EXPECT_DOUBLE_EQ(stats.longest_delay, 0.9);
}

TEST(StatsTest, MergesStagesOfOneNameAndKeepsTheOthersInOrder) {
  Stats whole{.stages = {{.name = "b", .workers = 2, .rows = 1}}};
  merge(whole, {.stages = {{.name = "a", .rows = 5}, {.name = "b", .workers = 2, .rows = 2}}});
  ASSERT_EQ(whole.stages.size(), 2);
  EXPECT_EQ(whole.stages[0].name, "a");
  EXPECT_EQ(whole.stages[1].rows, 3);
  EXPECT_EQ(whole.stages[1].workers, 2);
}

TEST(FiguresTest, AreShortAndExact) {
  EXPECT_EQ(figures::count(-1234567), "-1,234,567");
  EXPECT_EQ(figures::count(1, "task"), "1 task");
  EXPECT_EQ(figures::size(0), "0 B");
  EXPECT_EQ(figures::size(100), "100 B");
  EXPECT_EQ(figures::size(10 << 20), "10 MiB");
  EXPECT_EQ(figures::size(1536), "1.5 KiB");
  EXPECT_EQ(figures::duration(0.012345), "12.3 ms");
}

}  // namespace
}  // namespace headrace
