#include "write/rows_file.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>
#include <arrow/util/endian.h>

#include <cstring>

#include "block/ipc.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"
#include "write/file_steps.h"

namespace headrace {

int64_t save_rows(PendingRows& rows, const FileSystem& files, const std::string& path) {
  int64_t size = 0;
  write_file(files, path, [&](arrow::io::OutputStream& out, const std::string& context) {
    rows.drain([&](const Table& table) {
      const EncodedBlock block(*table);
      const auto bytes = unwrap(arrow::AllocateBuffer(block.size(), recycling_pool()));
      block.copy_to(bytes->mutable_span_as<uint8_t>());
      const int64_t length = arrow::bit_util::ToLittleEndian(block.size());
      check(out.Write(&length, sizeof length), context);
      check(out.Write(bytes->data(), bytes->size()), context);
      size += int64_t{sizeof length} + block.size();
    });
  });
  return size;
}

void load_rows(const FileSystem& files, const FileEntry& file,
               const std::function<void(const Table&)>& emit) {
  const std::string context = "cannot read " + files.name_of(file.path);
  const auto in = files.open(file);
  const auto read = [&](int64_t offset, int64_t size) {
    if (size <= 0 || size > file.size - offset) {
      throw Error(ErrorKind::kInvalid, context + ": it is damaged");
    }
    return unwrap(in->ReadAt(offset, size, /*allow_short_read=*/false), context);
  };
  for (int64_t at = 0; at < file.size;) {
    int64_t length = 0;
    std::memcpy(&length, read(at, sizeof length)->data(), sizeof length);
    at += sizeof length;
    const auto bytes = read(at, arrow::bit_util::FromLittleEndian(length));
    at += bytes->size();
    Table table;
    try {
      table = decode_block(bytes->span_as<uint8_t>(), bytes);
      check(table->ValidateFull());
    } catch (const Error& error) {
      throw Error(ErrorKind::kInvalid, context + ": it is damaged: " + error.what());
    }
    emit(table);
  }
}

}  // namespace headrace
