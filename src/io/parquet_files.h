#pragma once

#include <deque>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "headrace/error.h"
#include "io/listing.h"
#include "io/parquet_footer.h"
#include "io/requests.h"

// Getting the footers of a listing's files from storage.

namespace headrace {

struct ParquetFiles {
  std::shared_ptr<const FileSystem> storage;
  Listing listing;
  bool skips_unreadable = false;

  [[nodiscard]] std::string name_of(size_t index) const {
    return storage->name_of(listing.files[index].path);
  }
  [[nodiscard]] size_t size() const { return listing.files.size(); }
};

/// Reads a footer, or finds it in the process's cache if the file is unchanged.
std::future<std::shared_ptr<const Footer>> start_footer(Requests& requests,
                                                        std::shared_ptr<const ParquetFiles> files,
                                                        size_t index);

/// Gives the footers of many files in order. It reads ahead concurrently, further as it goes.
class FooterStream {
 public:
  explicit FooterStream(std::shared_ptr<const ParquetFiles> files)
      : files_(std::move(files)), requests_(files_->storage->is_remote()) {}

  /// Returns null at the end. A bad file throws Error when its turn comes, unless such files are
  /// skipped and another is good.
  std::shared_ptr<const Footer> next();
  /// The file of the last footer as it was listed, with its labels, which a footer never has.
  [[nodiscard]] const FileEntry& listed() const { return files_->listing.files[given_ - 1]; }
  /// The errors of the files that were skipped since the last call.
  std::vector<Error> take_skipped() { return std::exchange(skipped_, {}); }

 private:
  std::shared_ptr<const Footer> read_next();

  std::shared_ptr<const ParquetFiles> files_;
  size_t given_ = 0;
  bool any_good_ = false;
  std::vector<Error> skipped_;
  std::deque<std::future<std::shared_ptr<const Footer>>> ahead_;
  Requests requests_;
};

}  // namespace headrace
