#include "sched/scheduler.h"

#include <gtest/gtest.h>

#include "sched/epochs.h"

namespace headrace::sched {
namespace {

using Kind = Epochs::Entry::Kind;

constexpr int64_t kBlock = 16 * kPageBytes;

template <class T>
std::vector<T> only(const Actions& actions) {
  std::vector<T> found;
  for (const Action& action : actions) {
    if (const T* wanted = std::get_if<T>(&action)) found.push_back(*wanted);
  }
  return found;
}

class SchedulerTest : public testing::Test {
 protected:
  PipelineId start(const PipelineConfig& config, int64_t tasks = 1000) {
    const PipelineId id = scheduler.start(config);
    scheduler.add_tasks(id, tasks);
    return id;
  }

  /// Has a task make blocks of one row until it must wait. Returns how many, and the other actions.
  int produce_until_blocked(TaskId task, Actions* seen = nullptr) {
    for (int made = 0;; ++made) {
      scheduler.need(task, kBlock);
      const Actions actions = scheduler.advance();
      if (seen != nullptr) seen->insert(seen->end(), actions.begin(), actions.end());
      if (std::ranges::none_of(only<Grant>(actions), [&](auto& g) { return g.task == task; })) {
        return made;
      }
      scheduler.output(task, 1, kBlock);
    }
  }

  PageAllocator pages{1 << 30};
  Budget budget{100 * kBlock};
  Scheduler scheduler{budget, pages, 2};
};

TEST_F(SchedulerTest, AStageRunsAheadByThePrefetchNotByTheBudget) {
  const PipelineId id = start({.segments = {{.workers = 1}}});
  scheduler.join(id, 0, {.batch_rows = 0, .prefetch = 3});
  ASSERT_EQ(only<Start>(scheduler.advance()).size(), 1);
  // The block being read, three prefetched, and one for the worker.
  EXPECT_EQ(produce_until_blocked({id, 0, 0}), 5);
}

TEST_F(SchedulerTest, DeepPrefetchStopsAtTheBudget) {
  const PipelineId id = start({.segments = {{.workers = 1}}});
  scheduler.join(id, 0, {.batch_rows = 0, .prefetch = 1000});
  ASSERT_EQ(only<Start>(scheduler.advance()).size(), 1);
  EXPECT_EQ(produce_until_blocked({id, 0, 0}), 100);
  std::array<Occupancy, 1> workers{};
  scheduler.survey(id, workers);
  EXPECT_EQ(std::pair(workers[0].busy, workers[0].memory), std::pair(0, 1));
}

TEST_F(SchedulerTest, TasksAheadOfTheOldestHoldHalfTheBudget) {
  const PipelineId id = start({.segments = {{.workers = 2}}});
  scheduler.join(id, 0, {});
  ASSERT_EQ(only<Start>(scheduler.advance()).size(), 2);
  EXPECT_EQ(produce_until_blocked({id, 0, 1}), 50);
  std::array<Occupancy, 1> workers{};
  EXPECT_TRUE(scheduler.survey(id, workers));
  EXPECT_EQ(std::pair(workers[0].busy, workers[0].order), std::pair(1, 1));
}

TEST_F(SchedulerTest, WithoutOrderABlockPassesASlowTask) {
  const PipelineId id = start({.segments = {{.workers = 2, .ordered = false}}});
  scheduler.join(id, 0, {});
  Actions seen = scheduler.advance();
  produce_until_blocked({id, 0, 1}, &seen);
  EXPECT_FALSE(only<Deliver>(seen).empty());
}

TEST_F(SchedulerTest, TasksShareTheCoresUnlessTheUserChoseTheirNumber) {
  scheduler.join(start({.segments = {{.workers = 5}}}), 0, {});
  EXPECT_EQ(only<Start>(scheduler.advance()).size(), 2);
  scheduler.join(start({.segments = {{.workers = 5}}}), 0, {});
  EXPECT_EQ(only<Start>(scheduler.advance()).size(), 1) << "the oldest never waits for a core";
  scheduler.join(start({.segments = {{.workers = 5, .waits_for_cores = false}}}), 0, {});
  EXPECT_EQ(only<Start>(scheduler.advance()).size(), 5);
}

TEST_F(SchedulerTest, AnAbsentShareSpillsOnlyAfterItsTime) {
  const PipelineId id = start({.segments = {{}}, .split = {2, true}, .chunk_bytes = kBlock});
  scheduler.join(id, 0, {});
  Actions seen = scheduler.advance();
  const auto read_all_that_comes = [&](Time now) {
    scheduler.set_time(now);
    for (size_t before = SIZE_MAX; before != seen.size();) {
      before = seen.size();
      scheduler.take(id, 0, 1000);
      produce_until_blocked({id, 0, 0}, &seen);
    }
  };
  read_all_that_comes(Time{0});
  EXPECT_LT(budget.in_use(), 10 * kBlock) << "at first the absent rank sets the pace";
  EXPECT_EQ(std::get<WaitsForRank>(scheduler.waits_for(id)).rank, 1);
  read_all_that_comes(kAbsence - Time{1});
  EXPECT_EQ(budget.in_use(), budget.limit());
  EXPECT_TRUE(only<Spill>(seen).empty());
  read_all_that_comes(kAbsence);
  EXPECT_GE(only<Spill>(seen).size(), 99);

  scheduler.spilled(id, 1, std::make_shared<Error>(ErrorKind::kIo, "disk full"));
  scheduler.join(id, 1, {});
  EXPECT_STREQ(only<End>(scheduler.advance()).at(0).failure->what(), "disk full");
}

TEST_F(SchedulerTest, ABlockThatTheArenaCannotHoldFailsTheStream) {
  const PipelineId id = start({.segments = {{}}});
  scheduler.join(id, 0, {});
  ASSERT_EQ(only<Start>(scheduler.advance()).size(), 1);
  scheduler.need({id, 0, 0}, int64_t{1} << 31);
  const Actions actions = scheduler.advance();
  EXPECT_EQ(only<Cancel>(actions).size(), 1);
  EXPECT_NE(only<End>(actions).at(0).failure, nullptr);
}

TEST_F(SchedulerTest, ConsumersMayBeInDifferentEpochs) {
  Epochs epochs(scheduler, {.segments = {{}}, .split = {2, true}});
  const Epochs::Entry first = epochs.enter(0, {});
  scheduler.leave(first.pipeline, 0);
  const Epochs::Entry second = epochs.enter(0, {});
  const Epochs::Entry late = epochs.enter(1, {});
  EXPECT_TRUE(first.kind == Kind::kNew && second.kind == Kind::kNew && late.kind == Kind::kJoined);
  EXPECT_EQ(late.pipeline, first.pipeline);
  scheduler.leave(late.pipeline, 1);
  EXPECT_FALSE(scheduler.running(first.pipeline));
  EXPECT_EQ(epochs.enter(1, {}).pipeline, second.pipeline);
}

TEST_F(SchedulerTest, AnAbsentRankKeepsOnlyTwoEpochsWaiting) {
  for (const bool equal : {false, true}) {
    Epochs epochs(scheduler, {.segments = {{}}, .split = {2, equal}});
    for (int epoch = 0; epoch < 5; ++epoch) {
      const PipelineId id = epochs.enter(0, {}).pipeline;
      scheduler.leave(id, 0);
      EXPECT_EQ(scheduler.running(id), epoch < 2);
    }
    for (int epoch = 0; epoch < 5; ++epoch) {
      const Epochs::Entry entry = epochs.enter(1, {});
      EXPECT_EQ(entry.kind, epoch < 2 ? Kind::kJoined : (equal ? Kind::kNew : Kind::kEmpty));
      scheduler.leave(entry.pipeline, 1);
      EXPECT_FALSE(scheduler.running(entry.pipeline));
    }
  }
}

TEST_F(SchedulerTest, ARoundEndsEarlyWhenRowsGetFarWider) {
  const PipelineId id = start({.segments = {{}}, .split = {2, true}, .chunk_bytes = kBlock});
  for (const int32_t rank : {0, 1}) scheduler.join(id, rank, {});
  scheduler.need(only<Start>(scheduler.advance()).at(0).task, kPageBytes);
  ASSERT_EQ(only<Grant>(scheduler.advance()).size(), 1);
  scheduler.output({id, 0, 0}, 100000, kPageBytes);
  Actions seen;
  EXPECT_LT(produce_until_blocked({id, 0, 0}, &seen), 20);
  EXPECT_FALSE(only<Deliver>(seen).empty());
}

TEST_F(SchedulerTest, ALostRankHasNoShareKeptAndGetsItsOwnPassIfItReturns) {
  Epochs epochs(scheduler, {.segments = {{}}, .split = {2, true}});
  scheduler.leave(epochs.enter(1, {}).pipeline, 1);
  epochs.lose(1);
  scheduler.leave(epochs.enter(0, {}).pipeline, 0);
  const PipelineId without = epochs.enter(0, {}).pipeline;
  const Epochs::Entry returned = epochs.enter(1, {});
  EXPECT_EQ(returned.kind, Kind::kNew);
  scheduler.leave(without, 0);
  scheduler.leave(returned.pipeline, 1);
  EXPECT_FALSE(scheduler.running(without) || scheduler.running(returned.pipeline));
  EXPECT_EQ(epochs.enter(0, {}).pipeline, epochs.enter(1, {}).pipeline);
}

}  // namespace
}  // namespace headrace::sched
