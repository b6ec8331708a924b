#include "write/dataset_writer.h"

#include "write/file_maker.h"

namespace headrace {

void write_dataset(const WriteInput& input, const FileSystem& files, const FileFormat& format,
                   const WriteOptions& options) {
  Commit commit(files, options.destination, options.notices);
  FileMaker maker(files, format, options, commit);
  for (Intake intake(input, files, commit); intake.receive();) intake.give_to(maker);
  maker.end_files();
  maker.wait();
  for (const size_t which : maker.too_narrow()) maker.widen_file(which);
  maker.wait();
  commit.publish();
}

}  // namespace headrace
