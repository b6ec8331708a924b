#pragma once

#include <string>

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

}  // namespace headrace
