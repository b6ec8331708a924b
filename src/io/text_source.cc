#include "io/text_source.h"

#include <arrow/table.h>

#include "block/ipc.h"
#include "block/schema.h"
#include "io/labels.h"
#include "io/read_ahead.h"
#include "io/text_sample.h"
#include "io/text_tasks.h"
#include "memory/recycling_pool.h"
#include "os/wire.h"

namespace headrace {
namespace {

/// Labels rows, and joins those of small files into blocks.
class TextBlocks {
 public:
  /// A block has about `text_bytes` of text, and no more than `label_bytes` of labels.
  TextBlocks(const Emit& emit, int64_t text_bytes, int64_t label_bytes)
      : emit_(emit), most_text_(text_bytes), most_labels_(label_bytes) {}

  void add(const Table& rows, int64_t text_bytes, const FileEntry& file) {
    const int64_t each = std::max<int64_t>(label_bytes(file), 1);
    const int64_t step = file.labels.empty() ? rows->num_rows() : divide_up(most_labels_, each);
    for (int64_t first = 0; first < rows->num_rows(); first += step) {
      const Table part = add_labels(rows->Slice(first, step), file);
      const int64_t labels = file.labels.empty() ? 0 : each * part->num_rows();
      if (!tables_.empty() && (text_ + text_bytes > most_text_ || labels_ + labels > most_labels_ ||
                               !part->schema()->Equals(*tables_.front()->schema()))) {
        flush();
      }
      tables_.push_back(part);
      text_ += text_bytes;
      labels_ += labels;
    }
    if (text_ >= most_text_) flush();
  }

  void flush() {
    const std::vector<Table> tables = std::exchange(tables_, {});
    text_ = labels_ = 0;
    if (tables.empty()) return;
    int64_t rows = 0;
    for (const Table& table : tables) rows += table->num_rows();
    Table block = tables.front();
    if (tables.size() > 1) {
      block = unwrap(unwrap(arrow::ConcatenateTables(tables))->CombineChunks(recycling_pool()));
    }
    emit_({arrow::Table::Make(block->schema(), block->columns(), rows)});
  }

 private:
  const Emit& emit_;
  int64_t most_text_;
  int64_t most_labels_;
  std::vector<Table> tables_;
  int64_t text_ = 0;
  int64_t labels_ = 0;
};

/// One task's way through its files.
class TextTaskReader {
 public:
  TextTaskReader(const FileSystem& storage, const TextOptions& options, const TextTask& task,
                 const Room& room, const Emit& emit, int64_t block_bytes)
      : storage_(storage),
        options_(options),
        task_(task),
        room_(room),
        fetched_(room.bytes),
        format_(text_format(options)),
        known_(decode_schema(task.schema)),
        blocks_(emit, task.block_bytes, block_bytes) {}

  void read(const Unreadable& unreadable) {
    for (const TextPiece& piece : task_.pieces) {
      std::optional<TextFile> file;
      while (true) {
        std::optional<Records> records;
        Table rows;
        try {
          TextFile& opened = file ? *file : open(piece, file);
          records = opened.next(task_.block_bytes);
          if (!records) break;
          rows = opened.parse(*format_, known_, Typing::kStream);
        } catch (const Error& error) {
          unreadable(error, [this] { blocks_.flush(); });
          break;
        }
        known_ = updated(known_, *rows->schema());
        blocks_.add(conform(rows, known_), std::ssize(records->text), piece.file);
      }
    }
    blocks_.flush();
  }

 private:
  TextFile& open(const TextPiece& piece, std::optional<TextFile>& file) {
    const ByteRange range = piece.range();
    std::span<const uint8_t> fetched;
    if (room_.fetched) {
      fetched = fetched_.first(range.size);
      fetched_ = fetched_.subspan(range.size);
    }
    RawFile raw = open_raw(storage_, piece.file);
    if (room_.fetched) {
      raw.read = read_fetched(std::move(raw.read), {range}, fetched);
    } else if (!room_.bytes.empty() && task_.pieces.size() == 1) {
      raw.read = read_ahead(std::move(raw.read), {{range}}, room_.bytes, room_.owner);
    }
    if (!piece.part) return file.emplace(raw, options_, *format_);
    if (raw.size != piece.file.size) {
      throw Error(ErrorKind::kIo, raw.name + " changed while it was being read");
    }
    return file.emplace(raw, options_, *format_, *piece.part);
  }

  const FileSystem& storage_;
  const TextOptions& options_;
  const TextTask& task_;
  const Room& room_;
  std::span<const uint8_t> fetched_;  // of the pieces still to come
  std::unique_ptr<TextFormat> format_;
  Schema known_;
  TextBlocks blocks_;
};

class TextSource final : public Source {
 public:
  TextSource(std::shared_ptr<const FileSystem> storage, TextInput input, int64_t parts,
             int64_t block_bytes, bool skips_unreadable)
      : storage_(std::move(storage)),
        input_(std::make_shared<TextInput>(std::move(input))),
        parts_(parts),
        block_bytes_(block_bytes),
        skips_unreadable_(skips_unreadable) {}

  [[nodiscard]] Schema schema() const override {
    const TextSample sample = sample_text(storage_, *input_);
    if (sample.failure && !skips_unreadable_) throw Error(*sample.failure);
    return input_->sampled.empty() ? sample.schema : add_labels(sample.schema, input_->sampled[0]);
  }

  [[nodiscard]] Size size() const override {
    Size size{.rows = kUnknownRows};
    for (const FileEntry& file : input_->listing.files) size.bytes += file.size;
    return size;
  }

  [[nodiscard]] Layout layout() const override {
    return text_layout(*storage_, *input_, parts_, block_bytes_);
  }

  [[nodiscard]] std::unique_ptr<TaskFeed> tasks() const override {
    return text_tasks(storage_, input_, parts_, block_bytes_);
  }

  void read(const std::string& descriptor, const Room& room, const Emit& emit,
            const Unreadable& unreadable) const override {
    const auto task = wire::decode<TextTask>(descriptor);
    TextTaskReader(*storage_, input_->options, task, room, emit, block_bytes_).read(unreadable);
  }

  [[nodiscard]] std::string describe(const std::string& descriptor) const override {
    const auto pieces = wire::decode<TextTask>(descriptor).pieces;
    return storage_->name_of(pieces.at(0).file.path) +
           (pieces.size() > 1 ? " and the files after it" : "");
  }

 private:
  std::shared_ptr<const FileSystem> storage_;
  std::shared_ptr<const TextInput> input_;
  int64_t parts_;
  int64_t block_bytes_;
  bool skips_unreadable_;
};

}  // namespace

std::unique_ptr<Source> open_text(std::shared_ptr<const FileSystem> storage, TextInput input,
                                  int64_t parts, int64_t block_bytes, bool skips_unreadable) {
  return std::make_unique<TextSource>(std::move(storage), std::move(input), parts, block_bytes,
                                      skips_unreadable);
}

}  // namespace headrace
