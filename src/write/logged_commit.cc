#include "write/logged_commit.h"

#include "headrace/error.h"
#include "io/requests.h"
#include "write/file_steps.h"
#include "write/rows_file.h"

namespace headrace {
namespace {

std::string staged_folder(const std::string& folder) {
  return path_in(folder, std::string(kResumeFolder) + "/files");
}

std::string usable_folder(const FileSystem& files, const Destination& destination) {
  if (!files.publishes_on_close()) check_folder(files, destination.folder, destination.make_folder);
  return destination.folder;
}

/// The sizes of the hidden files that a log names.
std::map<std::string, int64_t> staged_sizes(const WriteProgress& progress) {
  std::map<std::string, int64_t> sizes;
  for (const LoggedFile& file : progress.files) sizes[file.staged] = file.size;
  for (const LoggedFile& file : progress.saved_rows) sizes[file.staged] = file.size;
  return sizes;
}

}  // namespace

std::vector<LoggedFile> check_logged_files(const FileSystem& files, const Destination& destination,
                                           const WriteProgress& progress) {
  if (progress.files.empty() && progress.saved_rows.empty()) return {};
  const std::string& folder = destination.folder;
  std::map<std::string, int64_t> listed;
  for (const FileEntry& file : files.list(folder, /*with_hidden=*/true)) {
    listed[file.path] = file.size;
  }
  // Some file systems list paths in another form than they were given.
  const bool trusts_list =
      !listed.empty() && listed.begin()->first.starts_with(path_in(folder, ""));
  const auto size_at = [&](const std::string& path) -> std::optional<int64_t> {
    if (const auto found = listed.find(path); found != listed.end()) return found->second;
    const std::optional<FileEntry> entry = trusts_list ? std::nullopt : files.find(path);
    return entry ? std::optional(entry->size) : std::nullopt;
  };
  const auto expect = [&](const std::string& path, int64_t size) {
    const std::optional<int64_t> found = size_at(path);
    if (found == size) return;
    throw Error(
        found ? ErrorKind::kIo : ErrorKind::kNotFound,
        "cannot resume the write: it made " + files.name_of(path) + ", which " +
            (found ? "had " + std::to_string(size) + " bytes and now has " + std::to_string(*found)
                   : "is missing") +
            ". Put it back, or remove " + files.name_of(folder) + " to start afresh");
  };
  const bool may_be_placed =
      destination.mode == SaveMode::kAppend || progress.phase >= WritePhase::kPublishing;
  std::vector<LoggedFile> hidden;
  for (const LoggedFile& file : progress.files) {
    const std::string staged = path_in(staged_folder(folder), file.staged);
    if (size_at(staged) == file.size) {
      hidden.push_back(file);
    } else {
      expect(may_be_placed ? path_in(folder, file.name) : staged, file.size);
    }
  }
  for (const LoggedFile& rows : progress.saved_rows) {
    expect(path_in(staged_folder(folder), rows.staged), rows.size);
  }
  return hidden;
}

LoggedCommit::LoggedCommit(const FileSystem& files, Destination destination,
                           const Resumption& resumption, Notices notices)
    : files_(files),
      destination_(std::move(destination)),
      resumption_(resumption),
      notices_(std::move(notices)),
      appends_(destination_.mode == SaveMode::kAppend),
      logs_(files, usable_folder(files, destination_), resumption.run_id),
      logged_(resumption.progress) {
  logs_.claim(logged_.number, resumption.encode(logged_), resumption.logs);
  recover();
}

void LoggedCommit::recover() {
  unplaced_ = check_logged_files(files_, destination_, logged_);
  for (const LoggedFile& file : logged_.files) staged_[file.name] = file.staged;
  files_.make_folder(staged_folder(destination_.folder));
  if (appends_) {
    for_each_file(files_, unplaced_.size(), [&](size_t i) { place(unplaced_[i]); });
    unplaced_.clear();
  }
  if (logged_.phase == WritePhase::kPublishing) return;  // old files may be set aside among them
  const auto wanted = staged_sizes(logged_);
  std::vector<std::string> strays;
  for (const FileEntry& file :
       files_.list(staged_folder(destination_.folder), /*with_hidden=*/true)) {
    std::string name = file.path.substr(file.path.rfind('/') + 1);
    if (!wanted.contains(name)) strays.push_back(std::move(name));
  }
  remove_staged(strays);
}

std::string LoggedCommit::new_staged_name() {
  // With no extension, so that even a reader that looks in hidden folders passes it by.
  return resumption_.run_id + "-" + std::to_string(next_staged_++);
}

std::string LoggedCommit::staged_path(const std::string& staged) const {
  return path_in(staged_folder(destination_.folder), staged);
}

std::string LoggedCommit::name_of(const std::string& name) const {
  return files_.name_of(path_in(destination_.folder, name));
}

std::string LoggedCommit::stage(const std::string& name) {
  std::string path = staged_path(new_staged_name());
  adopt(name, path);
  return path;
}

std::string LoggedCommit::share() { return staged_path(resumption_.run_id + "-shared-"); }

void LoggedCommit::adopt(const std::string& name, const std::string& path) {
  staged_[name] = path.substr(path.rfind('/') + 1);
  const std::scoped_lock lock(mutex_);
  in_hand_[name] = closing_[path].get_future();
}

void LoggedCommit::closed(const std::string& name, const std::string& path) {
  const std::optional<FileEntry> entry = files_.find(path);
  if (!entry) {
    throw Error(ErrorKind::kNotFound, name_of(name) + " was removed while it was being written");
  }
  const std::scoped_lock lock(mutex_);
  closing_.extract(path).mapped().set_value(entry->size);
}

std::string LoggedCommit::location(const std::string& name) const {
  return appends_ ? path_in(destination_.folder, name) : staged_path(staged_.at(name));
}

void LoggedCommit::start(WriteProgress progress, std::vector<SavedRows> rows) {
  Closing closing;
  for (size_t i = 0; i < progress.files.size(); ++i) {
    LoggedFile& file = progress.files[i];
    file.staged = staged_.at(file.name);
    if (auto size = in_hand_.extract(file.name)) closing.emplace_back(i, std::move(size.mapped()));
  }
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [this, progress = std::move(progress), closing = std::move(closing),
       rows = std::move(rows)]() mutable {
        commit(std::move(progress), std::move(closing), rows);
      });
  started_ = std::chrono::steady_clock::now();
  running_ = task->get_future();
  committer_.submit([task] { (*task)(); });
}

bool LoggedCommit::is_busy() {
  if (!running_.valid()) return false;
  if (running_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    running_.get();
    return false;
  }
  if (std::chrono::steady_clock::now() - started_ >= notices_.stall &&
      !std::exchange(has_warned_, true)) {
    notices_.warn("The write is still waiting for a commit in " + name_of("") + ".");
  }
  return true;
}

void LoggedCommit::wait() {
  while (is_busy()) {
    running_.wait_for(kInterruptInterval);
    throw_if_interrupted();
  }
}

void LoggedCommit::commit(WriteProgress progress, Closing closing,
                          const std::vector<SavedRows>& rows) {
  auto sizes = staged_sizes(logged_);
  progress.saved_rows.resize(rows.size());
  for_each_file(files_, rows.size(), [&](size_t i) {
    const auto& [folder, staged, unsaved] = rows[i];
    progress.saved_rows[i] = {
        folder, staged,
        unsaved ? save_rows(*unsaved, files_, staged_path(staged)) : sizes.at(staged)};
  });
  for (auto& [which, size] : closing) sizes[progress.files[which].staged] = await(size);
  for (LoggedFile& file : progress.files) file.size = sizes.at(file.staged);
  const std::vector<std::string> stale = log(std::move(progress));
  if (appends_) {
    for_each_file(files_, closing.size(),
                  [&](size_t i) { place(logged_.files[closing[i].first]); });
  } else {
    unplaced_ = logged_.files;
  }
  remove_staged(stale);
}

std::vector<std::string> LoggedCommit::log(WriteProgress progress) {
  progress.number = logged_.number + 1;
  logs_.advance(progress.number, resumption_.encode(progress));
  const auto wanted = staged_sizes(progress);
  std::vector<std::string> stale;
  for (const auto& [staged, size] : staged_sizes(std::exchange(logged_, std::move(progress)))) {
    if (!wanted.contains(staged)) stale.push_back(staged);
  }
  return stale;
}

void LoggedCommit::remove_staged(const std::vector<std::string>& names) const {
  for_each_file(files_, names.size(),
                [&](size_t i) { files_.remove({.path = staged_path(names[i])}); });
}

void LoggedCommit::place(const LoggedFile& file) const {
  move_into(files_, staged_path(file.staged), destination_.folder, file.name);
}

void LoggedCommit::place_all_or_none() {
  const auto target = [&](size_t i) { return path_in(destination_.folder, unplaced_[i].name); };
  const auto staged = [&](size_t i) { return staged_path(unplaced_[i].staged); };
  const auto aside = [&](size_t i) { return staged(i) + "-old"; };
  try {
    for_each_file(files_, unplaced_.size(), [&](size_t i) {
      if (files_.find(target(i)) && !files_.find(aside(i))) files_.move(target(i), aside(i));
      place(unplaced_[i]);
    });
  } catch (...) {
    throw_if_ousted();  // then the other writer counts on the files that are in place
    const bool is_undone = try_each_file(files_, unplaced_.size(), [&](size_t i) {
      if (!files_.find(staged(i))) files_.move(target(i), staged(i));
      if (files_.find(aside(i))) files_.move(aside(i), target(i));
    });
    if (!is_undone) {
      notices_.warn(name_of("") + " has both old and new files, until the write is run again.");
    }
    throw;
  }
}

void LoggedCommit::publish() {
  place_all_or_none();
  if (destination_.mode == SaveMode::kOverwrite) {
    Commit removal(files_, {destination_.folder, resumption_.run_id, SaveMode::kOverwrite},
                   notices_);
    removal.spare(std::string(kResumeFolder));
    for (const LoggedFile& file : logged_.files) removal.spare(file.name);
    removal.publish();
  }
  files_.remove({.path = staged_folder(destination_.folder), .is_folder = true});
  WriteProgress done = logged_;
  done.phase = WritePhase::kDone;
  log(std::move(done));
}

}  // namespace headrace
