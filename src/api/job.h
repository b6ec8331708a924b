#pragma once

#include <memory>
#include <string>

#include "engine/session.h"

namespace headrace::data::detail {

/// The connection to this process's engine, which it starts if there is none. Throws Error.
std::shared_ptr<Session> current_session();

void warn(const std::string& text);

/// For an exit by another thread than the main one, which destroys statics in reverse order: call
/// after work that may have made some, so that the engine stops before they go.
void stop_at_exit();

/// Holds up a thread that is about to hear of the engine's end, if the reason is another's exit.
void give_way_to_exit();

}  // namespace headrace::data::detail
