#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "headrace/error.h"
#include "memory/arena.h"
#include "memory/budget.h"
#include "memory/copy.h"
#include "memory/page_allocator.h"
#include "memory/private_views.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

TEST(Budget, IsExceededOnlyByAnOverdraftAndLeasesGiveItBack) {
  Budget budget(10);
  {
    Lease lease = budget.try_reserve(7).value_or(Lease());
    EXPECT_FALSE(budget.try_reserve(4));
    lease.shrink(6);
    EXPECT_TRUE(budget.try_reserve(4));
    const Lease moved = std::move(lease);
    const Lease over = budget.overdraw(9);
    EXPECT_EQ(budget.in_use(), 15);
  }
  EXPECT_EQ(budget.in_use(), 0);
  EXPECT_EQ(budget.peak(), 15);
}

TEST(PrivateViews, ShowTheArenaAsItIsNowAndKeepWritesToThemselves) {
  Arena arena(create_arena_file(16 * kPageBytes));
  const Range range{4 * kPageBytes, 8 * kPageBytes};
  const std::span<uint8_t> shared = arena.at(range);
  const auto views = arena.private_views();
  for (uint8_t round = 1; round <= 4; ++round) {
    std::ranges::fill(shared, round);
    const std::shared_ptr<uint8_t> view = views->lend(range);
    ASSERT_NE(view, nullptr);
    EXPECT_EQ(views->lend(range), nullptr);
    EXPECT_EQ(std::count(view.get(), view.get() + range.size, round), range.size);
    if (round == 2) view.get()[5 * kPageBytes] = 0;
    EXPECT_EQ(std::ranges::count(shared, round), range.size);
  }
}

TEST(PageAllocator, AgreesWithAPageByPageModel) {
  enum class Page : uint8_t { kCold, kWarm, kUsed };
  std::vector<Page> model(256, Page::kCold);
  const auto change = [&](Range range, Page to, bool was_used) {
    for (int64_t page = range.offset / kPageBytes; page < range.end() / kPageBytes; ++page) {
      ASSERT_EQ(model.at(page) == Page::kUsed, was_used);
      model[page] = to;
    }
  };
  PageAllocator pages(std::ssize(model) * kPageBytes);
  std::vector<Range> held;
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed): repeatable
  for (int step = 0; step < 5000; ++step) {
    const auto count = static_cast<int64_t>(1 + (random() % 30));
    if (random() % 2 == 0 && !held.empty()) {
      std::swap(held[random() % held.size()], held.back());
      pages.release(held.back());
      change(held.back(), Page::kWarm, true);
      held.pop_back();
    } else if (const std::optional<Range> range = pages.allocate(count * kPageBytes)) {
      const bool had_warm = !std::ranges::search_n(model, count, Page::kWarm).empty();
      ASSERT_TRUE(!had_warm || model[range->offset / kPageBytes] == Page::kWarm);
      change(*range, Page::kUsed, false);
      held.push_back(*range);
    } else {
      const auto is_free = [](Page page) { return page != Page::kUsed; };
      ASSERT_TRUE(std::ranges::search_n(model, count, true, {}, is_free).empty());
    }
    if (step % 20 == 0) {
      for (const Range range : pages.cool(count * kPageBytes)) change(range, Page::kCold, false);
      ASSERT_LE(pages.warm(), count * kPageBytes);
    }
    ASSERT_EQ(pages.warm(), std::ranges::count(model, Page::kWarm) * kPageBytes);
    ASSERT_EQ(pages.in_use(), std::ranges::count(model, Page::kUsed) * kPageBytes);
  }
}

TEST(Arena, IsMappedOnceForEachNameAndChecksItsBounds) {
  const Fd file = create_arena_file(4 * kPageBytes);
  const auto arena = Arena::map("test", file);
  EXPECT_EQ(Arena::map("test", file), arena);
  arena->for_writing({kPageBytes, 10})[3] = 42;
  EXPECT_EQ(Arena(file).at({kPageBytes, 10})[3], 42);
  EXPECT_THROW(std::ignore = arena->at({3 * kPageBytes, kPageBytes + 1}), Error);
}

TEST(Copy, IsExactAtEveryAlignmentAndTouchesNothingElse) {
  std::vector<uint8_t> source(5000);
  for (size_t i = 0; i < source.size(); ++i) source[i] = 1 + (i % 251);
  for (size_t shift = 0; shift < 70; ++shift) {
    const std::span part = std::span(source).subspan(shift * 3);
    std::vector<uint8_t> got(source.size() + 100);
    std::vector<uint8_t> want = got;
    copy_into_buffer(&got[shift], part, 1 << 30);
    std::ranges::copy(part, &want[shift]);
    ASSERT_EQ(got, want);
  }
}

TEST(RecyclingPool, ReusesPagesWhileBusyAndGivesThemBackAfterwards) {
  constexpr int64_t kLarge = 20 << 20;
  {
    const PoolActivity busy;
    const uint8_t* first = arrow::AllocateBuffer(kLarge, recycling_pool()).ValueOrDie()->data();
    EXPECT_GE(recycling_pool_spare_bytes(), kLarge);
    EXPECT_EQ(arrow::AllocateBuffer(kLarge, recycling_pool()).ValueOrDie()->data(), first);
  }
  EXPECT_LT(recycling_pool_spare_bytes(), kLarge / 2);
}

TEST(RecyclingPool, KeepsContentsThroughResizesOnSeveralThreads) {
  const auto churn = [](uint8_t mark) {
    std::mt19937 random(mark);
    const auto buffer = arrow::AllocateResizableBuffer(0, recycling_pool()).ValueOrDie();
    for (int step = 0; step < 200; ++step) {
      const int64_t before = buffer->size();
      ASSERT_TRUE(
          buffer->Resize(1 + static_cast<int64_t>(random() % (step % 2 == 0 ? 300000 : 40000)))
              .ok());
      const int64_t kept = std::min(before, buffer->size());
      ASSERT_EQ(std::count(buffer->data(), buffer->data() + kept, mark), kept);
      std::fill_n(buffer->mutable_data(), buffer->size(), mark);
    }
  };
  {
    const std::jthread other(churn, 1);
    churn(2);
  }
  EXPECT_EQ(recycling_pool()->bytes_allocated(), 0);
}

}  // namespace
}  // namespace headrace
