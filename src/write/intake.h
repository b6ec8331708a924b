#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "block/block.h"
#include "io/file_system.h"
#include "write/placement.h"
#include "write/receipt.h"

namespace headrace {

class FileMaker;

/// Other processes, which make a write's files with `write_bundle`.
struct Delegates {
  /// Sets them to work, on paths that start with `prefix`.
  std::function<void(const std::string& prefix)> start;
  /// One receipt for each bundle, in the order of the rows, and then nothing.
  std::function<std::optional<Receipt>()> next;
  /// Also called if `start` has thrown.
  std::function<void()> stop;
};

/// Returns blocks, and then a null one.
using NextBlock = std::function<Table()>;
using WriteInput = std::variant<NextBlock, Delegates>;

/// Brings a write its blocks, or the files of its delegates, who work while it exists.
class Intake {
 public:
  Intake(const WriteInput& input, const FileSystem& files, Placement& placement);
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake() { dismiss(); }

  /// Waits for more rows. Returns false at the end.
  bool receive();
  /// Hands over what was received, and returns the number of its rows.
  int64_t give_to(FileMaker& maker);

 private:
  void invite(const std::string& prefix);
  void dismiss();

  const NextBlock* next_block_;  // one of these two is null
  const Delegates* delegates_;
  const FileSystem& files_;
  std::string invitation_;
  Table block_;
  std::optional<Receipt> receipt_;
};

}  // namespace headrace
