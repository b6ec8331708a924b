#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "fake_files.h"
#include "io/parquet_writer.h"
#include "os/interrupt.h"
#include "write/log_files.h"
#include "write/resumable_writer.h"
#include "write/rows_file.h"
#include "write/short_files.h"

namespace headrace {
namespace {

/// A program that can be run many times. A log's text is the number of a WriteProgress that it
/// keeps, and a position is a number of rows.
class Program {
 public:
  Program(std::vector<Table> tables, WriteOptions options, bool keeps_files_open = false)
      : tables_(std::move(tables)), options_(std::move(options)), keeps_(keeps_files_open) {}

  /// Called with the rows given so far, before each block.
  std::function<void(int64_t)> before_block = [](int64_t /*rows*/) {};
  std::chrono::seconds interval{0};
  bool delegates = false;

  Resumption resumption(const FileSystem& files) {
    Resumption found{.progress = {.position = "0"}, .run_id = "run" + std::to_string(runs_++)};
    const std::vector<LogFile> logs = read_logs(files, "out");
    for (const LogFile& log : logs) found.logs.push_back(log.name);
    const auto whole = std::ranges::find_if(logs, [](auto& log) { return !log.text.empty(); });
    const std::scoped_lock lock(mutex_);
    if (whole != logs.end()) found.progress = logged_.at(std::stoi(whole->text));
    return found;
  }

  void run(const FileSystem& files) {
    Resumption resumed = resumption(files);
    const int64_t first = std::stoll(resumed.progress.position);
    resumed.encode = [this](const WriteProgress& progress) {
      const std::scoped_lock lock(mutex_);
      logged_.push_back(progress);
      return std::to_string(logged_.size() - 1);
    };
    resumed.position_after = [&](int64_t rows) { return std::to_string(first + rows); };
    resumed.interval = interval;
    resumed.keeps_files_open = keeps_;
    size_t taken = 0;
    int64_t given = 0;
    while (given < first) given += tables_[taken++]->num_rows();
    const auto next = [&]() -> Table {
      before_block(given);
      if (taken == tables_.size()) return nullptr;
      given += tables_[taken]->num_rows();
      return tables_[taken++];
    };
    write_resumably(delegates ? WriteInput(writing_twice(next, files, options_)) : next, files,
                    *parquet_format({}), options_, resumed);
  }

  /// Waits as a stream does, until a log has this position.
  void await_commit(int64_t rows) {
    for (;; sleep_interruptibly(std::chrono::milliseconds(1))) {
      const std::scoped_lock lock(mutex_);
      if (logged_.back().position == std::to_string(rows)) return;
    }
  }

 private:
  std::vector<Table> tables_;
  WriteOptions options_;
  bool keeps_;
  int runs_ = 0;
  std::mutex mutex_;  // guards logged_
  std::deque<WriteProgress> logged_;
};

Table with_column(const Table& table) {
  return unwrap(table->AddColumn(2, arrow::field("new", arrow::int64()), table->column(0)));
}

/// Runs it as if it were killed just before a request. Returns whether it got that far.
bool is_killed(Program& program, FakeFiles& files, int request) {
  std::atomic<int> requests{0};
  files.before_removal = [&] {
    if (requests++ >= request) throw Error(ErrorKind::kIo, "killed");
  };
  files.before = [&](std::string_view /*request*/) { files.before_removal(); };
  try {
    program.run(files);
  } catch (const Error& error) {
    EXPECT_GT(requests, request) << error.what();
  }
  files.before_removal = [] {};
  files.before = [](std::string_view /*request*/) {};
  return requests > request;
}

std::vector<int64_t> sorted_ids(const Contents& contents, const std::string& folder) {
  std::vector<int64_t> ids = ids_under(contents, folder);
  std::ranges::sort(ids);
  return ids;
}

TEST(ResumedWrite, HasEachRowOnceAfterDeathAtAnyRequest) {
  const int step = std::getenv("HEADRACE_KILLED_WRITES") != nullptr ? 1 : 7;  // NOLINT(*-mt-unsafe)
  std::vector<Table> tables = blocks(3, 60, 2);
  tables.push_back(with_column(rows(180, 60, 2)));
  for (const int variant : {0, 1, 2, 3, 4, 5}) {
    const bool overwrites = variant % 2 == 1;
    const bool keeps_open = variant >= 2;
    WriteOptions options = small_options(2);
    options.destination.mode = overwrites ? SaveMode::kOverwrite : SaveMode::kAppend;
    options.cut = {.partition_columns = {"k"}, .min_file_rows = 70, .min_file_bytes = 0};
    for (int request = variant % step;; request += step) {
      FakeFiles files(variant == 0 || variant == 3 || variant == 4);
      files.contents = {{"out/old", "1"}};
      Program program(tables, options, keeps_open);
      program.before_block = [&](int64_t given) { program.await_commit(given); };
      program.delegates = variant >= 4 && request % 2 == 0;
      if (!is_killed(program, files, request)) {
        EXPECT_GT(request, 40);
        break;
      }
      SCOPED_TRACE(std::to_string(variant) + " " + std::to_string(request));
      const std::vector<int64_t> seen = sorted_ids(files.contents, "out/k=");
      ASSERT_EQ(std::ranges::adjacent_find(seen), seen.end());
      ASSERT_TRUE(files.contents.contains("out/old") || seen == counting(0, 240));
      program.before_block = [](int64_t /*rows*/) {};
      program.delegates = variant >= 4 && request % 3 != 0;
      is_killed(program, files, request % 23);
      program.run(files);
      ASSERT_EQ(ids_under(files.contents, "out/k=0"), counting(0, 240, 2));
      ASSERT_EQ(ids_under(files.contents, "out/k=1"), counting(1, 240, 2));
      ASSERT_EQ(files.contents.contains("out/old"), !overwrites);
      for (const auto& [path, bytes] : files.contents) {
        ASSERT_FALSE(path.starts_with("out/_headrace-resume/files")) << path;
        if (!path.starts_with("out/k=")) continue;
        ASSERT_NE(bytes.find("new"), std::string::npos) << path << " lacks the column";
      }
    }
  }
}

TEST(ResumedWrite, SavesOpenFilesThatEndEarlyOrHaveWrittenParts) {
  std::vector<Table> tables = blocks(20, 130, 5);
  for (size_t i = 11; i < tables.size(); ++i) tables[i] = with_column(tables[i]);
  WriteOptions options = small_options(3);
  options.cut = {.partition_columns = {"k"},
                 .min_file_rows = 300,
                 .min_file_bytes = 0,
                 .part_bytes = 500,
                 .held_bytes = 6000};
  for (const size_t open_files : {2, 8}) {
    options.cut.open_files = open_files;
    for (int64_t stop = 130; stop < 2600; stop += 650) {
      FakeFiles files(true);
      Program program(tables, options, /*keeps_files_open=*/true);
      program.before_block = [&](int64_t given) {
        if (given == stop) throw Error(ErrorKind::kUser, "a function failed");
      };
      EXPECT_THROW(program.run(files), Error);
      program.before_block = [&](int64_t given) { EXPECT_GE(given, stop); };
      program.run(files);
      for (int key = 0; key < 5; ++key) {
        ASSERT_EQ(ids_under(files.contents, "out/k=" + std::to_string(key)), counting(key, 2600, 5))
            << open_files << " " << stop;
      }
    }
  }
}

TEST(ResumedWrite, GoesOnEncodingWhileACommitWaitsForStorageAndSaysSo) {
  FakeFiles files(true);
  std::atomic<bool> has_all{false};
  files.before = [&](std::string_view request) {
    while (request == "move" && !has_all) sleep_interruptibly(std::chrono::milliseconds(1));
  };
  std::vector<std::string> notices;
  WriteOptions options = small_options(2);
  options.notices = {[&](const std::string& text) { notices.push_back(text); },
                     std::chrono::seconds(0)};
  Program program(blocks(100, 130), options);
  program.before_block = [&](int64_t given) { has_all = given == 13'000; };
  program.run(files);
  EXPECT_EQ(ids_under(files.contents, "out/"), counting(0, 13'000));
  EXPECT_EQ(std::ranges::count(notices, "The write is still waiting for a commit in out/."), 1);
}

TEST(ResumedWrite, AFailedMovePutsTheOldFilesBack) {
  WriteOptions options = small_options(1);
  options.destination.mode = SaveMode::kOverwrite;
  const Contents old{{"out/100000", "in the way"}, {"out/100001", "too"}, {"out/old", "1"}};
  for (int failing = 0; failing < 5; ++failing) {
    FakeFiles files(false);
    files.contents = old;
    std::atomic<int> moves{0};
    files.before = [&](std::string_view request) {
      if (request == "move" && moves++ == failing) throw Error(ErrorKind::kIo, "no space");
    };
    Program program(blocks(3, 500), options);
    EXPECT_THROW(program.run(files), Error);
    Contents visible = files.contents;
    std::erase_if(visible, [](const auto& file) { return file.first.starts_with("out/_"); });
    EXPECT_TRUE(visible == old) << failing;
    program.before_block = [](int64_t /*rows*/) { ADD_FAILURE() << "no rows are left"; };
    program.run(files);
    EXPECT_EQ(ids_under(files.contents, "out/"), counting(0, 1500));
  }
}

TEST(LogFiles, ALaterClaimStopsTheEarlierWriter) {
  FakeFiles files(true);
  LogFiles first(files, "out", "a");
  first.claim(0, "zero", {});
  first.advance(1, "one");
  LogFiles second(files, "out", "b");
  second.claim(1, "one", {"1-a"});
  EXPECT_THROW(first.advance(2, "lost"), Error);
  second.advance(2, "two");
  EXPECT_TRUE(files.contents == Contents({{"out/_headrace-resume/log/2-b", "two"}}));
}

TEST(LogFiles, AClaimOnAnOldLogGivesWay) {
  FakeFiles files(true);
  LogFiles first(files, "out", "a");
  first.claim(0, "zero", {});
  first.advance(1, "one");
  EXPECT_THROW(LogFiles(files, "out", "b").claim(0, "zero", {"0-a"}), Error);
  first.advance(2, "two");
  EXPECT_EQ(read_logs(files, "out").front().text, "two");
}

TEST(ShortFiles, DamagedRowsAreAnErrorThatNamesTheirFile) {
  FakeFiles files(true);
  PendingRows pending;
  pending.add(rows(0, 10), 160);
  const int64_t size = save_rows(pending, files, "saved");
  load_rows(files, {"saved", size},
            [](const Table& got) { EXPECT_TRUE(got->Equals(*rows(0, 10))); });
  for (const int at : {7, 12}) {
    files.contents["saved"][at] ^= 0x7f;
    try {
      load_rows(files, {"saved", size}, [](const Table& /*rows*/) {});
      ADD_FAILURE() << at;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with("cannot read saved: it is damaged"));
    }
    files.contents["saved"][at] ^= 0x7f;
  }
}

}  // namespace
}  // namespace headrace
