#pragma once

#include <optional>
#include <string>

#include "block/ipc.h"
#include "derive/workshop.h"
#include "engine/protocol.h"
#include "engine/replay.h"
#include "engine/session.h"
#include "io/source.h"
#include "ops/operator.h"

namespace headrace {

/// One attempt at a task, in a worker: it reads, transforms, and copies each block into the arena
/// once there is room. It resumes after what earlier attempts delivered.
class TaskRun {
 public:
  TaskRun(Session& session, const protocol::Load& segment, Operator& chain, StepClock& clock,
          Progress earlier, Waypoint from);

  /// Each runs the task to its end, and throws nothing.
  protocol::Done read(const Source& source, const std::string& descriptor, int64_t rows,
                      const Room& room);
  protocol::Done derive(const protocol::DerivedTask& task, std::span<const Shelved> given);
  protocol::Done transform(const std::function<Block()>& load);

 private:
  protocol::Done attempt(StepClock::Part part, const std::function<void()>& work);
  void process(Block block);
  [[nodiscard]] bool may_retry() const;
  /// Ends the attempt, or returns having given up the current input.
  void recover(const Error& error, bool retriable, bool tolerable, std::optional<int64_t> rows);
  void emit(const Block& made);
  /// Puts a block where its grant says.
  void store(const Block& made, const EncodedBlock& encoded);
  void wait_for_grant(int64_t bytes);
  void take_orders_that_arrived();
  void take_order(const std::optional<Frame>& frame);

  Session& session_;
  const protocol::Load& segment_;
  Operator& chain_;
  StepClock& clock_;
  Replay replay_;
  Waypoint from_;
  sched::Whence whence_;  // of the current input
  int64_t next_block_ = 0;
  Fills fills_;  // for the block that is on its way to `emit`
  protocol::Granted grant_;
  Schema empty_schema_;
  bool emitted_ = false;
};

}  // namespace headrace
