#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <filesystem>

#include "headrace/error.h"
#include "io/local_file_system.h"
#include "write/file_steps.h"
#include "write/staging.h"

namespace headrace {
namespace {

class LocalFiles : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(folder);
    write_small_file(*files, file, "1");
  }
  void TearDown() override {
    ::setfsuid(::geteuid());
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
    std::filesystem::remove_all(folder);
  }

  static void expect_error(ErrorKind kind, const std::string& path,
                           const std::function<void()>& step) {
    try {
      step();
      ADD_FAILURE() << "no error for " << path;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), kind) << error.what();
      EXPECT_NE(std::string(error.what()).find(path), std::string::npos) << error.what();
    }
  }

  const std::shared_ptr<const FileSystem> files = local_file_system();
  const std::string folder = testing::TempDir() + "local-files-" + std::to_string(::getpid());
  const std::string file = folder + "/file";
  const std::string absent = folder + "/absent/file";
};

TEST_F(LocalFiles, AMissingPathIsNotFound) {
  expect_error(ErrorKind::kNotFound, absent, [&] { std::ignore = files->open({.path = absent}); });
  expect_error(ErrorKind::kNotFound, absent, [&] { write_small_file(*files, absent, "1"); });
  expect_error(ErrorKind::kNotFound, absent, [&] { files->move(file, absent); });
  expect_error(ErrorKind::kNotFound, absent, [&] { const StagingLock lock(absent); });
}

TEST_F(LocalFiles, AClosedFolderIsDenied) {
  std::filesystem::permissions(folder, std::filesystem::perms::none);
  ::setfsuid(65534);  // or root would pass
  expect_error(ErrorKind::kDenied, file, [&] { std::ignore = files->find(file); });
  expect_error(ErrorKind::kDenied, folder, [&] { std::ignore = files->list(folder, false); });
  expect_error(ErrorKind::kDenied, file, [&] { std::ignore = files->open({.path = file}); });
  expect_error(ErrorKind::kDenied, file, [&] { write_small_file(*files, file, "2"); });
  expect_error(ErrorKind::kDenied, absent, [&] { files->make_folder(absent); });
  expect_error(ErrorKind::kDenied, absent, [&] { files->move(file, absent); });
  expect_error(ErrorKind::kDenied, folder, [&] { const StagingLock lock(folder); });
  expect_error(ErrorKind::kDenied, file, [&] { files->remove({.path = file}); });
}

}  // namespace
}  // namespace headrace
