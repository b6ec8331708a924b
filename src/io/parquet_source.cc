#include "io/parquet_source.h"

#include <arrow/type.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "block/ipc.h"
#include "headrace/error.h"
#include "io/labels.h"
#include "io/parquet_files.h"
#include "io/parquet_pruning.h"
#include "io/parquet_reader.h"
#include "io/parquet_schema.h"
#include "io/read_ahead.h"
#include "os/socket.h"
#include "os/wire.h"

namespace headrace {
namespace {

constexpr int64_t kSmallestBlockBytes = 1024;

using Files = std::shared_ptr<const ParquetFiles>;

/// Leaves out the files whose labels fail the filters, but always keeps one for its schema.
Files without_pruned(const ParquetInput& input, const Files& files) {
  if (input.filters.empty()) return files;
  const Pruner pruner(input.filters);
  const std::vector<FileEntry>& all = files->listing.files;
  const std::vector<std::string> labels = pruner.labels_used(all.at(0));
  if (labels.empty()) return files;
  const auto is_path = [&](const Label& label) {
    return label.kind == Label::Kind::kPath && std::ranges::count(labels, label.name) > 0;
  };
  const bool by_path = std::ranges::any_of(all[0].labels, is_path);
  const Schema declared = input.schema ? decode_schema(*input.schema) : nullptr;
  const auto kept = std::make_shared<ParquetFiles>(
      ParquetFiles{files->storage, {.id = files->listing.id}, files->skips_unreadable});
  std::map<std::string, bool> verdicts;
  for (const FileEntry& file : all) {
    const auto [verdict, is_new] = verdicts.try_emplace(wire::encode(file.labels));
    if (is_new || by_path) verdict->second = pruner.may_pass(file, declared);
    if (verdict->second) kept->listing.files.push_back(file);
  }
  if (kept->size() == all.size()) return files;
  if (kept->size() == 0) kept->listing.files = {all[0]};
  try {
    const SchemaTracker has_all_columns(input, kept);
    // A file's own column outranks a label, and its statistics then do the pruning.
    const Schema own = FooterStream(kept).next()->schema;
    const auto is_own = [&](const std::string& name) { return own->GetFieldIndex(name) >= 0; };
    return std::ranges::any_of(labels, is_own) ? files : kept;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kUnknownColumn || kept->skips_unreadable ? files : kept;
  }
}

/// Were all files like this one, a small input would still have `kFewestBlocks`.
int64_t block_bytes_for(int64_t file_bytes, const Files& files, int64_t block_bytes) {
  const double share =
      static_cast<double>(file_bytes) * static_cast<double>(files->size()) / kFewestBlocks;
  if (share >= static_cast<double>(block_bytes)) return block_bytes;
  return std::min(std::max(static_cast<int64_t>(share), kSmallestBlockBytes), block_bytes);
}

/// The file as its footer found it, with those of its labels that are wanted.
FileEntry entry_for(const Footer& footer, const FileEntry& listed, const arrow::Schema& wanted) {
  FileEntry file = footer.file;
  for (const Label& label : listed.labels) {
    if (!wanted.GetAllFieldIndices(label.name).empty()) file.labels.push_back(label);
  }
  return file;
}

std::vector<int64_t> row_group_bytes(const Footer& footer, const FileEntry& file,
                                     const arrow::Schema& wanted) {
  const std::vector<int> leaves = footer.leaves_of(wanted);
  std::vector<int64_t> sizes(footer.row_groups());
  for (int index = 0; index < footer.row_groups(); ++index)
    sizes[index] = footer.decoded_bytes(index, leaves, label_bytes(file));
  return sizes;
}

std::vector<ByteRange> ranges_of(const Footer& footer, const std::vector<int>& row_groups,
                                 const std::vector<int>& leaves) {
  std::vector<ByteRange> chunks;
  for (const int group : row_groups) {
    for (const int leaf : leaves) {
      if (const ByteRange chunk = footer.chunk(group, leaf); chunk.size > 0)
        chunks.push_back(chunk);
    }
  }
  return coalesce(std::move(chunks));
}

struct RowGroup {
  std::shared_ptr<const Footer> footer;
  std::shared_ptr<const FileEntry> file;  // with its labels
  int index = 0;
  int64_t first_row = 0;  // counted from the start of the first file
  int64_t end_row = 0;
  int64_t bytes = 0;
  int64_t file_bytes = 0;
  Schema schema;  // wide enough for every file up to this one
};

/// Gives the row groups that may have a wanted row, reading footers as it needs them.
class RowGroupStream {
 public:
  RowGroupStream(const ParquetInput& input, const Files& files)
      : tracker_(input, files), pruner_(input.filters), footers_(files) {}

  /// The group `ahead` places from the front, or null past the end.
  const RowGroup* peek(size_t ahead = 0) {
    while (groups_.size() <= ahead) {
      const std::shared_ptr<const Footer> footer = footers_.next();
      if (!footer) return nullptr;
      tracker_.add(*footer, footers_.listed());
      const auto file = std::make_shared<const FileEntry>(
          entry_for(*footer, footers_.listed(), *tracker_.schema()));
      const std::vector<int64_t> sizes = row_group_bytes(*footer, *file, *tracker_.schema());
      const int64_t file_bytes = std::reduce(sizes.begin(), sizes.end());
      const std::vector<bool> passing = pruner_.may_pass(*footer, *file, tracker_.schema());
      for (int index = 0; index < footer->row_groups(); ++index) {
        if (!passing[index]) continue;
        const int64_t first = std::exchange(rows_, rows_ + footer->rows(index));
        if (first == rows_) continue;
        groups_.push_back(
            {footer, file, index, first, rows_, sizes[index], file_bytes, tracker_.schema()});
      }
    }
    return &groups_[ahead];
  }
  void pop() { groups_.pop_front(); }
  std::vector<Error> take_skipped() { return footers_.take_skipped(); }

 private:
  SchemaTracker tracker_;
  Pruner pruner_;
  FooterStream footers_;
  std::deque<RowGroup> groups_;
  int64_t rows_ = 0;
};

Source::Size measure(const ParquetInput& input, const Files& files) {
  Source::Size size;
  for (RowGroupStream groups(input, files); const RowGroup* group = groups.peek(); groups.pop()) {
    size = {group->end_row, size.bytes + group->bytes};
  }
  return size;
}

class ParquetFeed final : public TaskFeed {
 public:
  ParquetFeed(const ParquetInput& input, const Files& files, int64_t parts, int64_t block_bytes)
      : groups_(input, files),
        files_(files),
        raw_tensors_(input.raw_tensors),
        block_bytes_(block_bytes),
        parts_(parts),
        rows_(parts > 0 ? measure(input, files).rows : 0) {}

  std::optional<SourceTask> next() override {
    if (error_) std::rethrow_exception(error_);
    const RowGroup* first = groups_.peek();
    ParquetTask task;
    for (const Error& error : groups_.take_skipped()) {
      task.lost.push_back({error.kind(), error.what()});
    }
    if (!task.lost.empty()) return SourceTask{wire::encode(task)};
    if (first == nullptr) return std::nullopt;
    const int64_t start = position_;
    task.skipped_rows = start - first->first_row;
    task.block_bytes =
        parts_ > 0 ? block_bytes_ : block_bytes_for(first->file_bytes, files_, block_bytes_);
    if (parts_ > 0) {
      // Parts that start in one row group share a task, so no group is decoded more than twice.
      while (position_ < first->end_row) {
        task.runs.push_back(part_start(rows_, parts_, ++part_) - position_);
        position_ += task.runs.back();
      }
    } else {
      position_ = end_of_natural_task(task.block_bytes);
      task.runs = {position_ - start};
    }
    SourceTask found{.rows = position_ - start, .lanes = take_groups(task)};
    found.descriptor = wire::encode(task);
    for (const ParquetTask::File& file : task.files) {
      for (const ByteRange range : file.remote) found.remote.push_back({file.entry, range});
    }
    return found;
  }

 private:
  /// One row group, or as many small ones as make a block.
  int64_t end_of_natural_task(int64_t block_bytes) {
    const RowGroup* last = groups_.peek();
    int64_t bytes = last->bytes;
    most_files_ += kFirstTaskFiles;
    int64_t files = 1;
    for (size_t ahead = 1; bytes < block_bytes; ++ahead) {
      const RowGroup* group = nullptr;
      try {
        group = groups_.peek(ahead);
      } catch (const Error&) {
        error_ = std::current_exception();  // the rows before the bad file still come first
      }
      if (group == nullptr || bytes + group->bytes > block_bytes) break;
      if (group->footer->file.path != last->footer->file.path && ++files > most_files_) break;
      bytes += group->bytes;
      last = group;
    }
    return last->end_row;
  }

  /// Describes the row groups that hold the rows before `position_`. Returns its lanes.
  int64_t take_groups(ParquetTask& task) {
    std::vector<RowGroup> taken;
    while (taken.empty() || taken.back().end_row < position_) {
      const RowGroup* group = groups_.peek();
      if (group == nullptr) throw Error(ErrorKind::kIo, "Parquet files changed while being read");
      taken.push_back(*group);
      if (group->end_row <= position_) groups_.pop();
    }
    const arrow::Schema& schema = *taken.back().schema;
    int64_t lanes = 0;
    std::vector<int> indices;
    for (size_t i = 0; i < taken.size(); ++i) {
      const Footer& footer = *taken[i].footer;
      indices.push_back(taken[i].index);
      // A file that is listed twice has the same footer both times.
      if (i + 1 < taken.size() && taken[i + 1].footer.get() == &footer &&
          taken[i + 1].index > indices.back()) {
        continue;
      }
      task.files.push_back({*taken[i].file, footer.metadata->Subset(indices)->SerializeToString()});
      for (const int index : indices) task.files.back().rows += footer.rows(index);
      if (files_->storage->is_remote()) {
        const std::vector<int> leaves = footer.leaves_of(schema);
        lanes = std::max(lanes, std::ssize(leaves));
        task.files.back().remote = ranges_of(footer, indices, leaves);
      }
      indices.clear();
    }
    task.schema = encode_schema(schema);
    task.raw_tensors = raw_tensors_;
    return lanes;
  }

  RowGroupStream groups_;
  Files files_;
  std::optional<std::string> raw_tensors_;
  int64_t block_bytes_;
  int64_t parts_;
  int64_t rows_;
  int64_t most_files_ = 0;
  int64_t part_ = 0;
  int64_t position_ = 0;
  std::exception_ptr error_;
};

class ParquetSource final : public Source {
 public:
  ParquetSource(std::shared_ptr<const FileSystem> storage, ParquetInput input, int64_t parts,
                int64_t block_bytes, bool skips_unreadable)
      : files_(std::make_shared<ParquetFiles>(
            ParquetFiles{std::move(storage), std::move(input.listing), skips_unreadable})),
        input_(std::move(input)),
        parts_(parts),
        block_bytes_(block_bytes) {}

  [[nodiscard]] Schema schema() const override { return SchemaTracker(input_, chosen()).schema(); }
  [[nodiscard]] Size size() const override { return measure(input_, chosen()); }

  [[nodiscard]] Layout layout() const override {
    const Files files = chosen();
    const Schema wanted = SchemaTracker(input_, files).schema();
    Requests requests(files->storage->is_remote());
    std::map<size_t, std::future<std::shared_ptr<const Footer>>> sample;
    for (const size_t index : std::set<size_t>{0, files->size() / 2, files->size() - 1}) {
      sample[index] = start_footer(requests, files, index);
    }
    double mean_file_bytes = 0;
    int64_t task_bytes = 1;
    for (auto& [index, answer] : sample) {
      try {
        const auto footer = await(answer, files->name_of(index));
        const FileEntry file = entry_for(*footer, files->listing.files[index], *wanted);
        for (const int64_t bytes : row_group_bytes(*footer, file, *wanted)) {
          mean_file_bytes += static_cast<double>(bytes) / static_cast<double>(sample.size());
          task_bytes = std::max(task_bytes, bytes);
        }
      } catch (const Error&) {  // NOLINT(*-empty-catch): a bad file is reported in its turn
      }
    }
    const auto file_bytes = static_cast<int64_t>(std::min(mean_file_bytes, 1e12));
    const int64_t total = file_bytes * static_cast<int64_t>(files->size());
    int64_t block_bytes = block_bytes_for(file_bytes, files, block_bytes_);
    if (parts_ > 0) {
      task_bytes = std::max(task_bytes, total / parts_);
      block_bytes = std::clamp<int64_t>(total / parts_, 1, block_bytes_);
    }
    // Counted in the largest, since small tasks cannot keep a core busy beside it.
    return {(total + (task_bytes / 2)) / std::max(task_bytes, block_bytes),
            divide_up(task_bytes, block_bytes)};
  }

  [[nodiscard]] std::unique_ptr<TaskFeed> tasks() const override {
    // Each pass reads remote footers anew, as an old one would misread a file that was replaced.
    const auto files = std::make_shared<ParquetFiles>(*chosen());
    files->listing.id = random_name();
    return std::make_unique<ParquetFeed>(input_, files, parts_, block_bytes_);
  }

  void read(const std::string& descriptor, const Room& room, const Emit& emit,
            const Unreadable& unreadable) const override {
    read_parquet_task(*files_->storage, wire::decode<ParquetTask>(descriptor), room, emit,
                      unreadable);
  }

  [[nodiscard]] std::string describe(const std::string& descriptor) const override {
    const auto task = wire::decode<ParquetTask>(descriptor);
    if (task.files.empty()) return {};
    return files_->storage->name_of(task.files.at(0).entry.path) +
           (task.files.size() > 1 ? " and the files after it" : "");
  }

 private:
  [[nodiscard]] Files chosen() const { return without_pruned(input_, files_); }

  Files files_;
  ParquetInput input_;  // without its files
  int64_t parts_;
  int64_t block_bytes_;
};

}  // namespace

std::unique_ptr<Source> open_parquet(std::shared_ptr<const FileSystem> storage,
                                     const ParquetInput& input, int64_t parts, int64_t block_bytes,
                                     bool skips_unreadable) {
  return std::make_unique<ParquetSource>(std::move(storage), input, parts, block_bytes,
                                         skips_unreadable);
}

}  // namespace headrace
