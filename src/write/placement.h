#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "io/file_system.h"

namespace headrace {

/// Decides where the files of one write are made, and when they appear. A `name` is relative to
/// the data set's folder.
class Placement {
 public:
  virtual ~Placement() = default;

  /// Returns where to write the file that is to be `name`. A later call for the same name replaces
  /// that file, which stays readable until the new one is closed.
  virtual std::string stage(const std::string& name) = 0;
  /// Returns the start of hidden paths where other processes may make files. Those that are not
  /// adopted are removed with the write's other hidden files.
  virtual std::string share() = 0;
  /// Like `stage`, for a file that was made at one of those paths.
  virtual void adopt(const std::string& name, const std::string& path) = 0;
  /// To be called when the file at such a path has been closed, from any thread.
  virtual void closed(const std::string& name, const std::string& path) = 0;
  /// Where a closed file can be read.
  [[nodiscard]] virtual std::string location(const std::string& name) const = 0;
  /// Says that a file at such a location has been staged again.
  virtual void discard(const std::string& location) = 0;
  /// The file as the user will know it.
  [[nodiscard]] virtual std::string name_of(const std::string& name) const = 0;
};

std::string path_in(const std::string& folder, const std::string& name);

void write_small_file(const FileSystem& files, const std::string& path, const std::string& text);

/// Returns whether the folder exists. Throws Error if it is a file, or is missing and may not be
/// made.
bool check_folder(const FileSystem& files, const std::string& folder, bool may_make);

/// Runs `step` for each index, several at once if the files are remote, until one throws.
void for_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step);
/// Goes on after a failure. Returns whether all succeeded.
bool try_each_file(const FileSystem& files, size_t count, const std::function<void(size_t)>& step);

}  // namespace headrace
