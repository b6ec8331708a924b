#include <gtest/gtest.h>

#include "fake_files.h"
#include "io/parquet_writer.h"
#include "write/bundle_writer.h"
#include "write/dataset_writer.h"

namespace headrace {
namespace {

TEST(Delegates, MakeTheFilesThatTheWriteItselfWould) {
  std::vector<Table> tables = blocks(4, 600, 2);
  tables.push_back(unwrap(
      rows(2400, 600, 2)->AddColumn(2, arrow::field("new", arrow::int64()), tables[0]->column(0))));
  for (const bool is_store : {false, true}) {
    for (const SaveMode mode : {SaveMode::kAppend, SaveMode::kOverwrite}) {
      WriteOptions options = small_options(2);
      options.destination.mode = mode;
      options.cut = {.partition_columns = {"k"}, .min_file_bytes = 0};
      FakeFiles alone(is_store);
      FakeFiles shared(is_store);
      alone.contents = shared.contents = {{"out/old", "1"}};
      size_t taken = 0;
      const auto next = [&] { return taken < tables.size() ? tables[taken++] : nullptr; };
      write_dataset(next, alone, *parquet_format({}), options);
      taken = 0;
      write_dataset(writing_twice(next, shared, options), shared, *parquet_format({}), options);
      EXPECT_EQ(ids_under(shared.contents, "out/k=1"), counting(1, 3000, 2));
      EXPECT_TRUE(shared.contents == alone.contents);
    }
  }
}

TEST(Delegates, LeaveTheOldFilesAfterAFailureOfAnyOneRequest) {
  for (const SaveMode mode : {SaveMode::kAppend, SaveMode::kOverwrite}) {
    const Contents old{{"out/old", "1"}};
    WriteOptions options = small_options(2);
    options.destination.mode = mode;
    for (int failing = 0;; ++failing) {
      FakeFiles files(true);
      files.contents = old;
      std::atomic<int> requests{0};
      files.before = [&](std::string_view /*request*/) {
        if (requests++ == failing) throw Error(ErrorKind::kIo, "no space");
      };
      int64_t taken = 0;
      const auto next = [&] { return taken < 3 ? rows(100 * taken++, 100) : nullptr; };
      try {
        write_dataset(writing_twice(next, files, options), files, *parquet_format({}), options);
      } catch (const Error& error) {
        ASSERT_TRUE(files.contents == old) << "request " << failing << ": " << error.what();
        continue;
      }
      EXPECT_GT(failing, 20);
      EXPECT_EQ(ids_under(files.contents, "out/1"), counting(0, 300));
      break;
    }
  }
}

TEST(Delegates, RemoveAFileThatEndsAfterTheWrite) {
  FakeFiles files(true);
  const auto attempt = [&] {
    return write_bundle(rows(0, 10), files, *parquet_format({}), small_options(1), "out/_", "a");
  };
  files.contents = {{invitation_at("out/_"), ""}};
  files.before = [&](std::string_view request) {
    if (request == "close") files.remove({.path = "out", .is_folder = true});
  };
  EXPECT_FALSE(attempt().has_value());
  EXPECT_TRUE(files.contents.empty());
  files.before = [](std::string_view request) { EXPECT_EQ(request, "find"); };
  EXPECT_FALSE(attempt().has_value());
}

}  // namespace
}  // namespace headrace
