#include "io/text_tasks.h"

#include <algorithm>

#include "block/ipc.h"
#include "io/text_sample.h"
#include "os/interrupt.h"
#include "os/wire.h"

namespace headrace {
namespace {

/// What opening a file is worth, and the least that is worth a block.
constexpr int64_t kLeastTextBytes = 1 << 10;
constexpr int64_t kUsualPackingRatio = 4;
/// Each cut of a remote file costs the feed a request.
constexpr int64_t kRemotePartBytes = 16 << 20;
constexpr int64_t kProbeBytes = 16 << 10;
constexpr int64_t kLargestProbe = 1 << 20;

bool is_packed(const FileEntry& file, const TextOptions& options) {
  return !text_codec(file.path, options).empty();
}

int64_t text_bytes(const FileEntry& file, const TextOptions& options) {
  return file.size * (is_packed(file, options) ? kUsualPackingRatio : 1);
}

/// How the files are divided, as far as the listing tells.
class TextSizes {
 public:
  TextSizes(const TextInput& input, bool remote, int64_t parts, int64_t block_bytes)
      : input_(input), remote_(remote), block_bytes_(block_bytes) {
    for (const FileEntry& file : input.listing.files) total_ += text_bytes(file, input.options);
    spare_parts_ = std::max<int64_t>(parts - std::ssize(input.listing.files), 0);
    if (parts == 0) {
      block_bytes_ = std::min(block_bytes, std::max(total_ / kFewestBlocks, kLeastTextBytes));
    }
  }

  [[nodiscard]] int64_t block_bytes() const { return block_bytes_; }

  /// How many blocks a file should make. `before` is the text in the files before it.
  [[nodiscard]] int64_t blocks_of(const FileEntry& file, int64_t before) const {
    const int64_t bytes = text_bytes(file, input_.options);
    return std::max(divide_up(bytes, block_bytes_), 1 + share(before + bytes) - share(before));
  }

  /// How many tasks it may be cut into.
  [[nodiscard]] int64_t tasks_of(const FileEntry& file, int64_t blocks) const {
    if (is_packed(file, input_.options) || !input_.options.encoding.empty()) return 1;
    if (!remote_) return blocks;
    // Only what comes before a newline tells whether it is in quotes, which is too much to fetch.
    if (std::holds_alternative<CsvReading>(input_.options.format)) return 1;
    return std::clamp<int64_t>(file.size / kRemotePartBytes, 1, blocks);
  }

 private:
  [[nodiscard]] int64_t share(int64_t bytes) const {
    if (bytes >= total_) return spare_parts_;
    return static_cast<int64_t>((static_cast<double>(spare_parts_) * static_cast<double>(bytes) /
                                 static_cast<double>(total_)) +
                                0.25);
  }

  const TextInput& input_;
  bool remote_;
  int64_t block_bytes_;
  int64_t total_ = 0;
  int64_t spare_parts_ = 0;
};

/// Cuts one file into parts of about the same size.
class PartCutter {
 public:
  PartCutter(RawFile raw, const TextOptions& options, const TextFormat& format, int64_t parts)
      : raw_(std::move(raw)),
        format_(format),
        file_(raw_, options, format),
        start_(file_.position()),
        parts_left_(parts) {}

  [[nodiscard]] bool can_cut(bool remote) const {
    return file_.is_plain() && start_ < raw_.size &&
           (!remote || format_.cuts_anywhere(file_.head()));
  }
  [[nodiscard]] bool is_done() const { return start_ == raw_.size; }
  [[nodiscard]] int64_t file_size() const { return raw_.size; }

  TextPart next() {
    int64_t end = raw_.size;
    try {
      if (parts_left_ > 1) end = cut(divide_up(raw_.size - start_, parts_left_--));
    } catch (const Error& error) {
      if (!is_unreadable(error)) throw;  // the task of the rest will say why, in its turn
    }
    const int64_t start = std::exchange(start_, std::min(end, raw_.size));
    return {file_.head(), {start, start_ - start}};
  }

 private:
  int64_t cut(int64_t bytes) {
    if (!format_.cuts_anywhere(file_.head())) {
      file_.next(bytes);
      return file_.position();
    }
    // One byte more, since the end of a record may show only in the start of the next.
    int64_t size = std::min(bytes + 1, kProbeBytes);
    for (int64_t at = start_ + bytes + 1 - size; at < raw_.size;) {
      throw_if_interrupted();
      std::string text(std::min(size, raw_.size - at), 0);
      raw_.read(at, {reinterpret_cast<uint8_t*>(text.data()), text.size()});
      if (const size_t end = format_.last_cut(text)) return at + static_cast<int64_t>(end);
      at += size;
      size = std::min(2 * size, kLargestProbe);
    }
    return raw_.size;
  }

  RawFile raw_;
  const TextFormat& format_;
  TextFile file_;
  int64_t start_;
  int64_t parts_left_;
};

class TextFeed final : public TaskFeed {
 public:
  TextFeed(std::shared_ptr<const FileSystem> storage, std::shared_ptr<const TextInput> input,
           int64_t parts, int64_t block_bytes)
      : storage_(std::move(storage)),
        input_(std::move(input)),
        files_(input_->listing.files),
        format_(text_format(input_->options)),
        sizes_(*input_, storage_->is_remote(), parts, block_bytes),
        schema_(encode_schema(*sample_text(storage_, *input_).schema)),
        parts_(std::clamp<int64_t>(parts, 1, std::max<int64_t>(std::ssize(files_), 1))),
        most_files_(parts > 0 ? std::ssize(files_) : 0) {}

  std::optional<SourceTask> next() override {
    if (cutter_ && cutter_->is_done()) cutter_.reset();
    if (!cutter_ && position_ == std::ssize(files_)) return std::nullopt;
    TextTask task{.schema = schema_};
    if (!cutter_) take_files(task);
    if (cutter_) task.pieces = {{cut_file_, cutter_->next()}};
    task.block_bytes = task_block_bytes_;
    SourceTask found{.descriptor = wire::encode(task), .rows = kUnknownRows, .lanes = 1};
    for (const TextPiece& piece : task.pieces) {
      const ByteRange range = piece.range();
      if (storage_->is_remote() && range.size > 0) found.remote.push_back({piece.file, range});
    }
    return found;
  }

 private:
  /// Takes the next small files, or one large one, which it may start to cut.
  void take_files(TextTask& task) {
    if (position_ == part_end_) part_end_ = part_start(std::ssize(files_), parts_, ++part_);
    most_files_ += kFirstTaskFiles;
    task_block_bytes_ = sizes_.block_bytes();
    for (int64_t weight = 0; position_ < part_end_ && std::ssize(task.pieces) < most_files_;) {
      const FileEntry& file = files_[position_];
      const int64_t bytes = text_bytes(file, input_->options);
      const int64_t blocks = sizes_.blocks_of(file, bytes_before_);
      weight += std::max(bytes, kLeastTextBytes);
      if (!task.pieces.empty() && (blocks > 1 || weight > sizes_.block_bytes())) return;
      task.pieces.push_back({file});
      bytes_before_ += bytes;
      ++position_;
      if (blocks == 1) continue;
      if (!start_cutting(file, sizes_.tasks_of(file, blocks))) {
        task_block_bytes_ = std::max<int64_t>(divide_up(bytes, blocks), 1);
      }
      return;
    }
  }

  bool start_cutting(const FileEntry& file, int64_t parts) try {
    if (parts == 1) return false;
    auto cutter =
        std::make_unique<PartCutter>(open_raw(*storage_, file), input_->options, *format_, parts);
    if (!cutter->can_cut(storage_->is_remote())) return false;
    cut_file_ = file;
    cut_file_.size = cutter->file_size();
    cutter_ = std::move(cutter);
    return true;
  } catch (const Error& error) {
    if (!is_unreadable(error)) throw;
    return false;  // its one task will say why, in its turn
  }

  std::shared_ptr<const FileSystem> storage_;
  std::shared_ptr<const TextInput> input_;
  const std::vector<FileEntry>& files_;
  std::unique_ptr<TextFormat> format_;
  TextSizes sizes_;
  std::string schema_;
  int64_t parts_;  // of the list of files
  int64_t most_files_;
  int64_t part_ = 0;
  int64_t part_end_ = 0;
  int64_t position_ = 0;
  int64_t bytes_before_ = 0;
  int64_t task_block_bytes_ = 0;
  std::unique_ptr<PartCutter> cutter_;
  FileEntry cut_file_;
};

}  // namespace

std::unique_ptr<TaskFeed> text_tasks(std::shared_ptr<const FileSystem> storage,
                                     std::shared_ptr<const TextInput> input, int64_t parts,
                                     int64_t block_bytes) {
  return std::make_unique<TextFeed>(std::move(storage), std::move(input), parts, block_bytes);
}

Source::Layout text_layout(const FileSystem& storage, const TextInput& input, int64_t parts,
                           int64_t block_bytes) {
  const TextSizes sizes(input, storage.is_remote(), parts, block_bytes);
  Source::Layout layout{0, 1};
  int64_t before = 0;
  int64_t small_files = 0;
  int64_t small_bytes = 0;
  for (const FileEntry& file : input.listing.files) {
    const int64_t bytes = text_bytes(file, input.options);
    const int64_t blocks = sizes.blocks_of(file, before);
    before += bytes;
    if (blocks == 1) {
      ++small_files;
      small_bytes += std::max(bytes, kLeastTextBytes);
      continue;
    }
    const int64_t tasks = sizes.tasks_of(file, blocks);
    layout.tasks += tasks;
    layout.blocks_per_task = std::max(layout.blocks_per_task, divide_up(blocks, tasks));
  }
  layout.tasks +=
      std::min(small_files, std::max(parts, divide_up(small_bytes, sizes.block_bytes())));
  return layout;
}

}  // namespace headrace
