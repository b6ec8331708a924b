#include "sched/simulation.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace headrace::sched::simulation {
namespace {

/// HEADRACE_SIMULATIONS runs more, or fewer.
uint64_t seeds(uint64_t usual) {
  const char* asked = std::getenv("HEADRACE_SIMULATIONS");  // NOLINT(concurrency-mt-unsafe)
  return asked != nullptr ? std::stoull(asked) : usual;
}

TEST(Simulation, RandomJobsKeepTheBoundMakeProgressAndGiveEachRowOnceInOrder) {
  const uint64_t count = seeds(4000);
  Outcome seen;
  for (uint64_t seed = 0; seed < count; ++seed) {
    std::vector<Job> jobs;
    for (uint64_t job = 0; job <= seed % 3; ++job) jobs.push_back(random_job((seed * 3) + job));
    Outcome outcome;
    Machine machine = random_machine(seed);
    machine.allocations_fail = seed % 5 == 0;
    ASSERT_NO_THROW(outcome = run(jobs, machine, seed)) << "seed " << seed;
    seen.spills += outcome.spills;
    seen.overdrafts += outcome.overdrafts;
    seen.cancellations += outcome.cancellations;
    seen.restarts += outcome.restarts;
    seen.skips += outcome.skips;
    seen.departures += outcome.departures;
    seen.ends_for_memory += outcome.ends_for_memory;
  }
  // The seeds must reach the hard paths, or the checks above prove little.
  EXPECT_GT(seen.spills, count / 4);
  EXPECT_GT(seen.overdrafts, count / 4);
  EXPECT_GT(seen.cancellations, count / 40);
  EXPECT_GT(seen.restarts, count / 4);
  EXPECT_GT(seen.skips, count / 4);
  EXPECT_GT(seen.departures, count / 40);
  EXPECT_GT(seen.ends_for_memory, count / 40);
}

TEST(Simulation, EqualSharesAreTheSameOnAnyMachineAtAnyPace) {
  for (uint64_t seed = 0; seed < seeds(1000); ++seed) {
    Job job = random_job(seed);
    job.equal = true;
    for (Stage& stage : job.stages) stage.config.ordered = true;
    for (Reader& reader : job.readers) reader.leaves_after.reset();
    const Outcome first = run({job}, random_machine(seed), seed);
    for (Stage& stage : job.stages) stage.config.workers = 6 - stage.config.workers;
    for (Reader& reader : job.readers) reader = {.appetite = {7, 1}, .speed = 9 - reader.speed};
    ASSERT_EQ(run({job}, random_machine(seed + 1), seed + 1).received, first.received)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace headrace::sched::simulation
