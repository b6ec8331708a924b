#include "io/range_source.h"

#include <arrow/buffer.h>
#include <arrow/table.h>

#include <algorithm>
#include <numeric>

#include "block/dense.h"
#include "block/tensor.h"
#include "memory/recycling_pool.h"
#include "os/wire.h"

namespace headrace {
namespace {

/// Short tasks keep small, and in the cache, what waits for its turn in the order.
constexpr int64_t kMostBlocksPerTask = 2;

struct Run {
  int64_t first = 0;
  int64_t count = 0;
  static auto fields(auto& s) { return std::tie(s.first, s.count); }
};

class RangeFeed final : public TaskFeed {
 public:
  RangeFeed(int64_t rows, int64_t parts, int64_t task_rows)
      : rows_(rows), parts_(parts), task_rows_(task_rows) {}

  std::optional<SourceTask> next() override {
    if (position_ == rows_) return std::nullopt;
    if (position_ == part_end_) part_end_ = part_start(rows_, parts_, ++part_);
    const int64_t count = std::min(task_rows_, part_end_ - position_);
    const Run task{std::exchange(position_, position_ + count), count};
    return SourceTask{wire::encode(task), count};
  }

 private:
  int64_t rows_;
  int64_t parts_;
  int64_t task_rows_;
  int64_t part_ = 0;
  int64_t part_end_ = 0;
  int64_t position_ = 0;
};

class RangeSource final : public Source {
 public:
  RangeSource(const RangeInput& input, int64_t parts, int64_t block_bytes)
      : rows_(input.rows),
        parts_(parts),
        schema_(arrow::schema(
            {input.shape ? arrow::field("data", fixed_tensor_type(arrow::int64(), *input.shape))
                         : arrow::field("id", arrow::int64())})),
        width_(dense_width(*schema_->field(0)->type()).value_or(0)) {
    const int64_t fitting = std::max<int64_t>(block_bytes / std::max<int64_t>(width_, 1), 1);
    const int64_t task_rows =
        std::clamp<int64_t>(divide_up(rows_, kFewestBlocks), 1, kMostBlocksPerTask * fitting);
    block_rows_ = input.block_rows > 0 ? input.block_rows : fitting;
    task_rows_ = input.block_rows > 0 ? divide_up(task_rows, block_rows_) * block_rows_ : task_rows;
    if (parts_ > 0) {
      // A long part is read as several tasks, which changes none of its blocks.
      task_rows_ = std::clamp<int64_t>(divide_up(rows_, parts_), 1, kMostBlocksPerTask * fitting);
    }
  }

  [[nodiscard]] Schema schema() const override { return schema_; }
  [[nodiscard]] Size size() const override { return {rows_, rows_ * width_}; }
  [[nodiscard]] Layout layout() const override {
    return {divide_up(rows_, task_rows_), divide_up(task_rows_, block_rows_)};
  }
  [[nodiscard]] std::unique_ptr<TaskFeed> tasks() const override {
    return std::make_unique<RangeFeed>(rows_, std::max<int64_t>(parts_, 1), task_rows_);
  }
  [[nodiscard]] std::string describe(const std::string& /*descriptor*/) const override {
    return {};
  }

  void read(const std::string& descriptor, const Room& /*room*/, const Emit& emit,
            const Unreadable& /*unreadable*/) const override {
    const auto task = wire::decode<Run>(descriptor);
    for (int64_t done = 0; done < task.count; done += block_rows_) {
      emit({make_block(task.first + done, std::min(block_rows_, task.count - done))});
    }
  }

 private:
  [[nodiscard]] Table make_block(int64_t first, int64_t rows) const {
    const std::shared_ptr<arrow::Buffer> buffer =
        unwrap(arrow::AllocateBuffer(rows * width_, recycling_pool()));
    auto* values = buffer->mutable_data_as<int64_t>();
    if (const int64_t per_row = width_ / static_cast<int64_t>(sizeof(int64_t)); per_row == 1) {
      std::iota(values, values + rows, first);
    } else {
      for (int64_t row = 0; row < rows; ++row) values = std::fill_n(values, per_row, first + row);
    }
    return arrow::Table::Make(schema_, {dense_array(schema_->field(0)->type(), buffer, rows)},
                              rows);
  }

  int64_t rows_;
  int64_t parts_;
  Schema schema_;
  int64_t width_;
  int64_t block_rows_ = 0;
  int64_t task_rows_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_range(const RangeInput& input, int64_t parts, int64_t block_bytes) {
  return std::make_unique<RangeSource>(input, parts, block_bytes);
}

}  // namespace headrace
