#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/file_system.h"
#include "write/notices.h"
#include "write/placement.h"
#include "write/staging.h"

namespace headrace {

enum class SaveMode : uint8_t {
  kAppend,     ///< The files' names must be unique to this write.
  kCreate,     ///< For a folder that `is_taken` has found to be free.
  kOverwrite,  ///< Whatever else the folder holds goes, once the new files are in place.
};

struct Destination {
  std::string folder;
  std::string write_id;  ///< Unique to this write.
  SaveMode mode = SaveMode::kAppend;
  bool make_folder = true;
};

/// Whether anything is at the path, other than a folder of unfinished writes alone or, if
/// `empty_is_free`, a folder with no files.
bool is_taken(const FileSystem& files, const std::string& path, bool empty_is_free = false);

/// Decides when the files of one write appear: in an append each as it is complete, and otherwise
/// all at the end. Until then a file is in a hidden folder, unless the file system hides it itself.
///
/// Destruction before `publish` has succeeded leaves the folder as it was, as far as the file
/// system allows. No file may be open by then.
class Commit final : public Placement {
 public:
  Commit(const FileSystem& files, Destination destination, Notices notices);
  Commit(const Commit&) = delete;
  Commit& operator=(const Commit&) = delete;
  ~Commit() override;

  std::string stage(const std::string& name) override;
  std::string share() override;
  void adopt(const std::string& name, const std::string& path) override;
  void closed(const std::string& name, const std::string& path) override;
  [[nodiscard]] std::string location(const std::string& name) const override;
  void discard(const std::string& location) override;
  [[nodiscard]] std::string name_of(const std::string& name) const override;
  /// Keeps an overwrite from removing a file, or a folder at the top.
  void spare(const std::string& name);
  void publish();

 private:
  struct Move {
    std::string from;
    std::string to;
  };

  void prepare();
  [[nodiscard]] std::string path_of(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> old_files() const;
  void set_aside(const std::vector<std::string>& names);
  void remove_old(const std::vector<std::string>& names);
  void undo();
  /// Never throws.
  void warn(const std::string& text) const;
  void remove_staging();

  const FileSystem& files_;
  Destination destination_;
  Notices notices_;
  std::string staging_;
  bool appends_;
  std::optional<StagingLock> lock_;
  std::map<std::string, std::string> staged_;  // by name
  std::set<std::string> folders_;              // those that the names are in
  std::set<std::string> spared_;
  size_t next_staged_ = 0;
  std::vector<std::string> visible_;  // paths that may hold a new file
  std::vector<Move> set_aside_;       // tried, though perhaps not done
  std::vector<std::string> made_folders_;
  bool is_shared_ = false;
  bool published_ = false;
};

}  // namespace headrace
