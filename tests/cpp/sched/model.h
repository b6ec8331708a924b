#pragma once

#include <vector>

#include "sched/simulation.h"

// What a job must give, worked out with no scheduler.

namespace headrace::sched::simulation {

struct Stream {
  std::vector<Rows> blocks;
  bool fails = false;
  bool skips = false;
  int64_t largest_block_bytes = 0;

  [[nodiscard]] Rows rows() const;
};

/// The blocks that one task makes of its input, and whether it then fails.
Stream run_task(const Stage& stage, int64_t task, const Rows& input);
Rows source_rows(const Job& job, int64_t task);
/// The output of each stage.
std::vector<Stream> run_serially(const Job& job);

/// Throws std::logic_error unless what the ranks received is what the job's split allows. If it was
/// `cut_short` by an error of the machine's, that may be only the start of the stream.
void check_shares(const Job& job, const Stream& expected, const std::vector<Rows>& received,
                  bool cut_short);

void require(bool condition, const char* what);

}  // namespace headrace::sched::simulation
