#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "tables.h"

namespace headrace {
namespace {

/// Only the schema's count orders the two threads, and Arrow is the last to lower it.
/// ThreadSanitizer takes that for a race, but for the settings in thread_sanitizer.cc.
TEST(Sharing, ATableMayBeTheLastOwnerOfASchemaThatAnotherThreadHad) {
  Table table = unwrap(table_of(arrow::int64(), "[1]")->RenameColumns({"y"}));
  std::atomic<bool> has_let_go{false};
  const std::jthread other([schema = table->schema(), &has_let_go]() mutable {
    schema = nullptr;
    has_let_go.store(true, std::memory_order_relaxed);
  });
  while (!has_let_go.load(std::memory_order_relaxed)) std::this_thread::yield();
  EXPECT_EQ(table->schema().use_count(), 1);
  table = nullptr;
}

}  // namespace
}  // namespace headrace
