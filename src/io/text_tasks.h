#pragma once

#include "io/source.h"
#include "io/text_file.h"

namespace headrace {

/// A whole file, or a part of one.
struct TextPiece {
  FileEntry file;
  std::optional<TextPart> part;
  static auto fields(auto& s) { return std::tie(s.file, s.part); }

  [[nodiscard]] ByteRange range() const { return part ? part->range : ByteRange{0, file.size}; }
};

/// What a task's descriptor holds.
struct TextTask {
  std::vector<TextPiece> pieces;
  std::string schema;       ///< The sample's, encoded.
  int64_t block_bytes = 0;  ///< How much text makes a block.
  static auto fields(auto& s) { return std::tie(s.pieces, s.schema, s.block_bytes); }
};

/// Groups small files into tasks, and cuts large ones where a record is sure to end.
std::unique_ptr<TaskFeed> text_tasks(std::shared_ptr<const FileSystem> storage,
                                     std::shared_ptr<const TextInput> input, int64_t parts,
                                     int64_t block_bytes);

Source::Layout text_layout(const FileSystem& storage, const TextInput& input, int64_t parts,
                           int64_t block_bytes);

}  // namespace headrace
