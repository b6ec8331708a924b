#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "headrace/export.h"

namespace headrace {

struct InitOptions {
  /// By default, the cores that the process may use.
  std::optional<int> num_cpus{};
  /// The memory budget. By default a quarter of the usable memory, or 512 MiB a core if less.
  std::optional<int64_t> object_store_memory{};
  /// By default the folder for temporary files.
  std::filesystem::path object_spilling_directory{};
  /// If not empty, a file to write a timeline to, which Perfetto opens.
  std::filesystem::path trace{};
  /// Called on the thread that waits for rows. By default warnings go to standard error.
  std::function<void(const std::string&)> on_warning{};
};

/// Starts the engine, on threads of this process. The first dataset that runs does so by itself,
/// with the defaults. Throws InvalidError if it has been started.
HEADRACE_API void init(const InitOptions& options = {});

[[nodiscard]] HEADRACE_API bool is_initialized();

/// Stops the engine, once the calls of your functions have returned, as an exit does. Loops that
/// are under way then throw EngineError, as do materialised datasets. Batches stay valid.
HEADRACE_API void shutdown();

}  // namespace headrace
