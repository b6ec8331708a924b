#include "write/resumable_writer.h"

#include <arrow/table.h>
#include <arrow/util/base64.h>

#include "block/ipc.h"
#include "headrace/error.h"
#include "os/interrupt.h"
#include "write/file_maker.h"
#include "write/logged_commit.h"
#include "write/rows_file.h"

namespace headrace {
namespace {

std::string schema_as_text(const Schema& schema) {
  return arrow::util::base64_encode(encode_schema(*schema));
}

Schema schema_from_text(const std::string& text) {
  return decode_schema(unwrap(arrow::util::base64_decode(text)));
}

class ResumableWriter {
 public:
  ResumableWriter(const FileSystem& files, const FileFormat& format, const WriteOptions& options,
                  const Resumption& resumption, LoggedCommit& commit)
      : files_(files),
        resumption_(resumption),
        commit_(commit),
        position_(resumption.progress.position),
        short_files_(options.cut.held_bytes, options.spill_folder),
        maker_(files, format, options, commit,
               resumption.keeps_files_open ? &short_files_ : nullptr) {}

  void run(const WriteInput& input) {
    recall(resumption_.progress);
    if (resumption_.progress.phase == WritePhase::kWriting) write_rows(input);
    const std::vector<size_t> narrow = maker_.too_narrow();
    if (!narrow.empty()) commit_and_wait(WritePhase::kWidening);
    for (const size_t which : narrow) {
      maker_.widen_file(which);
      if (is_due()) start_commit(WritePhase::kWidening);
    }
    commit_and_wait(WritePhase::kPublishing);
  }

 private:
  using Clock = std::chrono::steady_clock;

  void recall(const WriteProgress& progress) {
    if (progress.widest_schema.empty()) return;
    std::vector<Schema> schemas;
    schemas.reserve(progress.schemas.size());
    for (const std::string& text : progress.schemas) schemas.push_back(schema_from_text(text));
    std::vector<FileMaker::File> made;
    made.reserve(progress.files.size());
    for (const LoggedFile& file : progress.files) {
      made.push_back({file.name, file.index, schemas.at(file.schema)});
    }
    maker_.recall(schema_from_text(progress.widest_schema), std::move(made));
    for (const LoggedFile& rows : progress.saved_rows) {
      load_rows(files_, {commit_.staged_path(rows.staged), rows.size},
                [&](const Table& table) { maker_.recall_rows(rows.name, table); });
    }
  }

  void write_rows(const WriteInput& input) {
    for (Intake intake(input, files_, commit_); receive(intake);) {
      rows_ += intake.give_to(maker_);
      commit_rows_if_due();
    }
    maker_.end_files();
  }

  bool receive(Intake& intake) {
    bool is_committing = false;  // which calls the poll again, and if it throws leaves this set
    try {
      const Interruptible waiting([&] {
        if (std::exchange(is_committing, true)) return;
        commit_rows_if_due();
        is_committing = false;
      });
      return intake.receive();
    } catch (const Error&) {
      if (!is_committing) keep_rows_so_far();
      throw;
    }
  }

  void keep_rows_so_far() {
    try {
      wait();
      commit_rows();
      wait();
    } catch (const Error&) {  // NOLINT(*-empty-catch): the stream's error is the one to report
    }
  }

  bool is_due() {
    maker_.throw_if_failed();
    return !commit_.is_busy() && Clock::now() - last_commit_ >= resumption_.interval;
  }

  void commit_rows_if_due() {
    if (is_due()) commit_rows();
  }

  void commit_rows() {
    std::string position = resumption_.position_after(rows_);
    if (position == position_) return;
    position_ = std::move(position);
    if (resumption_.keeps_files_open) {
      maker_.place_rows();
    } else {
      maker_.end_files();
    }
    start_commit(WritePhase::kWriting);
  }

  void start_commit(WritePhase phase) {
    WriteProgress progress{.phase = phase, .position = position_};
    if (maker_.widest()) progress.widest_schema = schema_as_text(maker_.widest());
    std::map<Schema, size_t> numbers;
    for (const FileMaker::File& file : maker_.made()) {
      if (!file.has_ended) continue;
      const auto [entry, is_new] = numbers.try_emplace(file.schema, numbers.size());
      if (is_new) progress.schemas.push_back(schema_as_text(file.schema));
      progress.files.push_back({.name = file.name, .index = file.index, .schema = entry->second});
    }
    commit_.start(std::move(progress),
                  short_files_.save([&] { return commit_.new_staged_name(); }));
    last_commit_ = Clock::now();
  }

  void commit_and_wait(WritePhase phase) {
    wait();
    start_commit(phase);
    wait();
  }

  void wait() {
    maker_.wait();  // first, since a commit would wait for ever for a file that has failed
    commit_.wait();
  }

  const FileSystem& files_;
  const Resumption& resumption_;
  LoggedCommit& commit_;
  std::string position_;  // that of the last commit
  int64_t rows_ = 0;
  Clock::time_point last_commit_ = Clock::now();
  ShortFiles short_files_;
  FileMaker maker_;
};

}  // namespace

void write_resumably(const WriteInput& input, const FileSystem& files, const FileFormat& format,
                     const WriteOptions& options, const Resumption& resumption) {
  if (resumption.progress.phase >= WritePhase::kPublishing) {
    return finish_resumed_write(files, options.destination, resumption, options.notices);
  }
  LoggedCommit commit(files, options.destination, resumption, options.notices);
  try {
    ResumableWriter(files, format, options, resumption, commit).run(input);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) commit.throw_if_ousted();
    throw;
  }
  commit.publish();
}

void finish_resumed_write(const FileSystem& files, const Destination& destination,
                          const Resumption& resumption, const Notices& notices) {
  if (resumption.progress.phase == WritePhase::kDone) {
    check_logged_files(files, destination, resumption.progress);
  } else {
    LoggedCommit(files, destination, resumption, notices).publish();
  }
}

}  // namespace headrace
