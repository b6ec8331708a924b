#include "write/commit.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "headrace/error.h"
#include "write/file_steps.h"

namespace headrace {
namespace {

/// The outermost folder on the way to `name` that is not among `kept`, or else `name` itself.
std::string outermost(const std::string& name, const std::set<std::string>& kept) {
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    if (!kept.contains(name.substr(0, end))) return name.substr(0, end);
  }
  return name;
}

}  // namespace

bool is_taken(const FileSystem& files, const std::string& path, bool empty_is_free) {
  const std::optional<FileEntry> entry = files.find(path);
  if (!entry || !entry->is_folder) return entry.has_value();
  const std::string staging = path_in(path, std::string(kStagingPrefix));
  const std::vector<FileEntry> inside = files.list(path, /*with_hidden=*/true);
  // An object store has no empty folders, only the marks that removing their files leaves.
  if (inside.empty()) return !files.publishes_on_close() && !empty_is_free;
  return !std::ranges::all_of(
      inside, [&](const FileEntry& file) { return file.path.starts_with(staging); });
}

Commit::Commit(const FileSystem& files, Destination destination, Notices notices)
    : files_(files),
      destination_(std::move(destination)),
      notices_(std::move(notices)),
      staging_(path_of(std::string(kStagingPrefix) + destination_.write_id)),
      appends_(destination_.mode == SaveMode::kAppend) {
  if (!files.publishes_on_close()) prepare();
}

void Commit::prepare() {
  const std::string& folder = destination_.folder;
  if (!check_folder(files_, folder, destination_.make_folder)) made_folders_.push_back(folder);
  if (!files_.is_remote()) remove_abandoned_staging(folder);
  try {
    files_.make_folder(staging_);
    if (!files_.is_remote()) lock_.emplace(staging_);
  } catch (...) {
    remove_staging();
    throw;
  }
}

Commit::~Commit() {
  if (!published_) undo();
}

std::string Commit::path_of(const std::string& name) const {
  return path_in(destination_.folder, name);
}

std::string Commit::name_of(const std::string& name) const { return files_.name_of(path_of(name)); }

std::string Commit::stage(const std::string& name) {
  if (appends_ && files_.publishes_on_close()) return visible_.emplace_back(path_of(name));
  // With no extension, so that even a reader that looks in hidden folders passes it by.
  std::string path = staging_ + "/new-" + std::to_string(next_staged_++);
  adopt(name, path);
  return path;
}

std::string Commit::share() {
  is_shared_ = true;
  return staging_ + "/shared-";
}

void Commit::adopt(const std::string& name, const std::string& path) {
  if (appends_) visible_.push_back(path_of(name));
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const auto [folder, is_new] = folders_.insert(name.substr(0, end));
    if (is_new && !files_.is_remote() && !files_.find(path_of(*folder))) {
      made_folders_.push_back(path_of(*folder));
    }
  }
  staged_[name] = path;
}

void Commit::closed(const std::string& name, const std::string& path) {
  if (appends_ && path != path_of(name)) move_into(files_, path, destination_.folder, name);
}

std::string Commit::location(const std::string& name) const {
  return appends_ ? path_of(name) : staged_.at(name);
}

void Commit::discard(const std::string& location) {
  if (!appends_) files_.remove({.path = location});
}

void Commit::spare(const std::string& name) {
  spared_.insert(name);
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    folders_.insert(name.substr(0, end));
  }
}

std::vector<std::string> Commit::old_files() const {
  std::vector<std::string> names;
  const std::string folder = path_of("");
  for (const FileEntry& file : files_.list(destination_.folder, /*with_hidden=*/true)) {
    if (!file.path.starts_with(folder)) {
      throw Error(ErrorKind::kIo, "cannot overwrite " + name_of("") +
                                      ": its file system says that " + files_.name_of(file.path) +
                                      " is inside it");
    }
    std::string name = file.path.substr(folder.size());
    if (spared_.contains(name) || spared_.contains(name.substr(0, name.find('/')))) continue;
    if (!file.path.starts_with(staging_ + "/")) names.push_back(std::move(name));
  }
  return names;
}

void Commit::publish() {
  std::vector<std::string> replaced;
  std::vector<std::string> others;
  if (destination_.mode == SaveMode::kOverwrite) {
    for (std::string& name : old_files()) {
      (staged_.contains(name) ? replaced : others).push_back(std::move(name));
    }
  }
  if (!appends_) {
    set_aside(replaced);
    const std::vector<std::pair<std::string, std::string>> files(staged_.begin(), staged_.end());
    for (const auto& [name, path] : files) visible_.push_back(path_of(name));
    for_each_file(files_, files.size(), [&](size_t i) {
      move_into(files_, files[i].second, destination_.folder, files[i].first);
    });
    remove_old(others);
  }
  published_ = true;
  remove_staging();
}

void Commit::set_aside(const std::vector<std::string>& names) {
  if (lock_ && !names.empty()) lock_->keep_after_death();
  const size_t first = set_aside_.size();
  for (const std::string& name : names) {
    set_aside_.push_back({path_of(name), staging_ + "/old-" + std::to_string(set_aside_.size())});
  }
  for_each_file(files_, names.size(), [&](size_t i) {
    files_.move(set_aside_[first + i].from, set_aside_[first + i].to);
  });
}

void Commit::remove_old(const std::vector<std::string>& names) {
  std::map<std::string, bool> is_folder;
  for (const std::string& name : names) {
    const std::string top = outermost(name, folders_);
    is_folder[top] = top != name;
  }
  std::vector<FileEntry> entries;
  std::vector<std::string> tops;
  for (const auto& [top, folder] : is_folder) {
    entries.push_back({.path = path_of(top), .is_folder = folder});
    tops.push_back(top);
  }
  // Renaming can be undone. Renaming a link to a folder also spares the files that it leads to.
  if (!files_.is_remote()) return set_aside(tops);
  if (!files_.publishes_on_close()) set_aside(names);
  published_ = true;
  const bool removed =
      try_each_file(files_, entries.size(), [&](size_t i) { files_.remove(entries[i]); });
  if (removed || !files_.publishes_on_close()) return;
  remove_staging();
  throw Error(ErrorKind::kIo, "the new files in " + name_of("") +
                                  " are complete, but some old ones could not be removed and are "
                                  "still among them");
}

void Commit::undo() {
  if (!try_each_file(files_, visible_.size(),
                     [&](size_t i) { files_.remove({.path = visible_[i]}); })) {
    warn("The failed write " + destination_.write_id + " may have left files in " + name_of(""));
  }
  const bool restored = try_each_file(files_, set_aside_.size(), [&](size_t i) {
    if (files_.find(set_aside_[i].to)) files_.move(set_aside_[i].to, set_aside_[i].from);
  });
  if (restored) return remove_staging();
  warn("Some old files could not be put back. They are in " + files_.name_of(staging_));
}

void Commit::warn(const std::string& text) const {
  try_quietly([&] { notices_.warn(text); });
}

void Commit::remove_staging() {
  lock_.reset();  // on NFS an open file would keep the folder
  if (is_shared_ && !files_.is_remote()) {
    // A delegate that is still at work would add files as fast as they are removed.
    const std::string closed = staging_ + "-closed";
    if (::rename(staging_.c_str(), closed.c_str()) == 0) staging_ = closed;
  }
  if (!files_.publishes_on_close() || is_shared_ || next_staged_ > 0 || !set_aside_.empty()) {
    try_quietly([&] { files_.remove({.path = staging_, .is_folder = true}); });
  }
  if (files_.is_remote()) return;
  // This fails for all but the empty ones, even if another writer is at work in them.
  for (const std::string& folder : std::views::reverse(made_folders_)) ::rmdir(folder.c_str());
}

}  // namespace headrace
