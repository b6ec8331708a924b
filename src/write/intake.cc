#include "write/intake.h"

#include <arrow/table.h>

#include "write/file_maker.h"
#include "write/file_steps.h"

namespace headrace {

Intake::Intake(const WriteInput& input, const FileSystem& files, Placement& placement)
    : next_block_(std::get_if<NextBlock>(&input)),
      delegates_(std::get_if<Delegates>(&input)),
      files_(files) {
  if (delegates_ != nullptr) invite(placement.share());
}

void Intake::invite(const std::string& prefix) try {
  invitation_ = invitation_at(prefix);
  write_small_file(files_, invitation_, "");
  delegates_->start(prefix);
} catch (...) {
  dismiss();
  throw;
}

void Intake::dismiss() {
  if (delegates_ == nullptr) return;
  try_quietly([&] { delegates_->stop(); });
  try_quietly([&] { files_.remove({.path = invitation_}); });
}

bool Intake::receive() {
  if (delegates_ != nullptr) return (receipt_ = delegates_->next()).has_value();
  return (block_ = (*next_block_)()) != nullptr;
}

int64_t Intake::give_to(FileMaker& maker) {
  if (receipt_) {
    maker.adopt(*receipt_);
    return receipt_->rows;
  }
  const Table block = std::exchange(block_, nullptr);
  maker.add(block);
  return block->num_rows();
}

}  // namespace headrace
