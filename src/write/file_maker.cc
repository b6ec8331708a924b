#include "write/file_maker.h"

#include <arrow/table.h>

#include "block/ipc.h"
#include "block/schema.h"
#include "headrace/error.h"
#include "os/interrupt.h"

namespace headrace {

FileMaker::FileMaker(const FileSystem& files, const FileFormat& format, const WriteOptions& options,
                     Placement& placement, ShortFiles* short_files)
    : files_(files),
      format_(format),
      options_(options),
      placement_(placement),
      short_files_(short_files),
      stream_(options.schema),
      writers_(files, format, options.threads, options.memory_bytes, options.notices),
      cutter_(
          options.cut, options.spill_folder, [this](Part part) { write(std::move(part)); },
          short_files) {}

void FileMaker::recall(const Schema& widest, std::vector<File> made) {
  stream_.widen_to(widest);
  made_ = std::move(made);
}

void FileMaker::recall_rows(const std::string& folder, const Table& rows) {
  stream_.recall(*rows);
  cutter_.add_to(folder, rows, /*is_last=*/false);
}

void FileMaker::add(const Table& block) {
  throw_if_interrupted();
  writers_.throw_if_failed();
  if (block->num_rows() > 0) cutter_.add(stream_.admit(block));
}

void FileMaker::adopt(const Receipt& receipt) {
  throw_if_interrupted();
  end_files();  // those of recalled rows, which come first
  stream_.widen_to(decode_schema(receipt.rows_schema));
  Schema& schema = adopted_[receipt.files_schema];
  if (!schema) schema = decode_schema(receipt.files_schema);
  for (const Receipt::File& file : receipt.files) {
    const std::string name = name_next(file.folder, schema, /*has_ended=*/true);
    placement_.adopt(name, file.path);
    writers_.adopt(placement_.name_of(name), [&placement = placement_, name, path = file.path] {
      placement.closed(name, path);
    });
  }
}

std::string FileMaker::name_next(const std::string& folder, const Schema& schema, bool has_ended) {
  const int64_t index = made_.empty() ? 0 : made_.back().index + 1;
  made_.push_back({folder + options_.name_file(folder, index), index, schema, has_ended});
  return made_.back().name;
}

void FileMaker::update_schema() {
  if (std::exchange(seen_, stream_.current()) == stream_.current()) return;
  const auto columns =
      other_column_indices(*seen_, options_.cut.partition_columns, "the rows to write");
  if (columns.empty()) {
    throw Error(ErrorKind::kInvalid, "partition_cols must leave at least one column for the files");
  }
  arrow::FieldVector fields;
  for (const int column : columns) fields.push_back(seen_->field(column));
  schema_ = arrow::schema(std::move(fields), seen_->metadata());
  Schema stored = format_.stored_schema(schema_);
  if (!stored_ || !stored_->Equals(*stored, /*check_metadata=*/true)) stored_ = std::move(stored);
}

std::shared_ptr<FileWriters::File> FileMaker::begin(const std::string& name) {
  const std::string path = placement_.stage(name);
  return writers_.begin(path, placement_.name_of(name), stored_,
                        [&placement = placement_, name, path] { placement.closed(name, path); });
}

void FileMaker::write(Part part) {
  throw_if_interrupted();
  update_schema();
  Open& open = open_[part.folder];
  if (open.file && open.stored != stored_ && !part.tables.empty()) {
    writers_.append(std::exchange(open.file, nullptr), {}, 0, /*ends_file=*/true);
    note_end(part.folder, open);
  }
  if (!open.file) {
    const std::string name = name_next(part.folder, schema_, /*has_ended=*/false);
    open = {begin(name), stored_, made_.size() - 1};
  }
  for (const Table& table : part.tables) open.rows += table->num_rows();
  writers_.append(open.file, std::move(part.tables), part.bytes, part.ends_file);
  if (!part.ends_file) return;
  note_end(part.folder, open);
  open_.erase(part.folder);
}

void FileMaker::note_end(const std::string& folder, const Open& open) {
  made_[open.which].has_ended = true;
  if (short_files_ != nullptr) short_files_->drop(folder, open.rows);
}

std::vector<size_t> FileMaker::too_narrow() {
  if (made_.empty()) return {};
  update_schema();
  if (!format_.needs_one_schema()) return {};
  std::map<Schema, bool> is_narrow;
  std::vector<size_t> found;
  for (size_t which = 0; which < made_.size(); ++which) {
    const auto [entry, is_new] = is_narrow.try_emplace(made_[which].schema);
    if (is_new) {
      entry->second =
          !format_.stored_schema(entry->first)->Equals(*stored_, /*check_metadata=*/true);
    }
    if (entry->second) found.push_back(which);
  }
  return found;
}

void FileMaker::widen_file(size_t which) {
  File& old = made_[which];
  const std::string path = placement_.location(old.name);
  const std::optional<FileEntry> entry = files_.find(path);
  if (!entry) {
    throw Error(ErrorKind::kNotFound,
                placement_.name_of(old.name) + " was removed while it was being written");
  }
  const auto file = begin(old.name);
  format_.decode(files_.open(*entry), std::exchange(old.schema, schema_), [&](Block block) {
    throw_if_interrupted();
    const int64_t bytes = byte_size(*block.table);
    writers_.append(file, {std::move(block.table)}, bytes, /*ends_file=*/false);
  });
  writers_.append(file, {}, 0, /*ends_file=*/true);
  placement_.discard(path);
}

}  // namespace headrace
