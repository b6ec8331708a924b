#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/file_format.h"
#include "memory/recycling_pool.h"
#include "write/file_writers.h"
#include "write/placement.h"
#include "write/receipt.h"
#include "write/short_files.h"
#include "write/stream_schema.h"
#include "write/write_options.h"

namespace headrace {

/// Turns blocks into named files, at the places that it is given.
class FileMaker {
 public:
  struct File {
    std::string name;
    int64_t index = 0;  ///< The one that it was named by.
    Schema schema;      ///< Of its rows, without the partition columns.
    bool has_ended = true;
  };

  /// `short_files`, if not null, is told of the rows in files that have not ended.
  FileMaker(const FileSystem& files, const FileFormat& format, const WriteOptions& options,
            Placement& placement, ShortFiles* short_files = nullptr);

  /// Goes on after an earlier run, whose rows had the schema `widest` and are in these files.
  void recall(const Schema& widest, std::vector<File> made);
  /// Takes back rows that such a run had in no file yet.
  void recall_rows(const std::string& folder, const Table& rows);

  void add(const Table& block);
  /// Names the files that another process has made of the next rows, and treats them as its own.
  void adopt(const Receipt& receipt);
  /// Gives each row so far to a file, which need not end.
  void place_rows() { cutter_.place_rows(); }
  /// More blocks may follow.
  void end_files() { cutter_.finish(); }
  /// Returns when all that has ended is closed.
  void wait() { writers_.wait(); }
  void throw_if_failed() { writers_.throw_if_failed(); }

  /// In the order of their beginnings.
  [[nodiscard]] const std::vector<File>& made() const { return made_; }
  /// Null before the first row.
  [[nodiscard]] const Schema& widest() const { return stream_.widest(); }
  /// Those of `made` that the format needs to have a wider schema.
  std::vector<size_t> too_narrow();
  /// Writes such a file again. It must be closed.
  void widen_file(size_t which);

 private:
  struct Open {
    std::shared_ptr<FileWriters::File> file;
    Schema stored;
    size_t which = 0;
    int64_t rows = 0;
  };

  void update_schema();
  /// Adds the folder's next file to `made_`, and returns its name.
  std::string name_next(const std::string& folder, const Schema& schema, bool has_ended);
  std::shared_ptr<FileWriters::File> begin(const std::string& name);
  void write(Part part);
  void note_end(const std::string& folder, const Open& open);

  const FileSystem& files_;
  const FileFormat& format_;
  const WriteOptions& options_;
  Placement& placement_;
  ShortFiles* short_files_;
  PoolActivity activity_;
  StreamSchema stream_;
  Schema seen_;    // the stream's, from which the next two were made
  Schema schema_;  // without the partition columns
  Schema stored_;
  std::vector<File> made_;
  std::map<std::string, Schema> adopted_;  // by their bytes, so that equal ones are one object
  std::map<std::string, Open> open_;
  FileWriters writers_;
  FileCutter cutter_;
};

}  // namespace headrace
