#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "derive/workshop.h"
#include "engine/protocol.h"

namespace headrace {

/// What the passes over a derivation's inputs have to say to its own consumer.
struct UpstreamListener {
  std::function<void(const std::string&)> notice;
  std::function<void(protocol::InputStats)> stats;
};

/// As in Workshop.
struct DerivedOutputs {
  Emit emit;
  decltype(Workshop::emit_gathered) emit_gathered;
  decltype(Workshop::mark) mark;
};

/// Runs a task of a derived origin. Unless it is `given` its blocks, it reads each input as any
/// consumer would, on a connection of its own to the engine that sent `welcome`. Its waits can be
/// interrupted.
void run_derived(const protocol::Welcome& welcome, const protocol::Load& segment,
                 const protocol::DerivedTask& task, std::span<const Shelved> given,
                 const Waypoint& from, const UpstreamListener& listener,
                 const DerivedOutputs& outputs);

}  // namespace headrace
