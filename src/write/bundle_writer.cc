#include "write/bundle_writer.h"

#include <arrow/table.h>

#include <map>

#include "block/ipc.h"
#include "write/file_maker.h"
#include "write/file_steps.h"

namespace headrace {
namespace {

std::string folder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

/// The files of one attempt. It makes no folder, and removes them unless they are kept.
class Attempt final : public Placement {
 public:
  Attempt(const FileSystem& files, std::string folder, std::string prefix)
      : files_(files), folder_(std::move(folder)), prefix_(std::move(prefix)) {}
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() override {
    std::vector<FileEntry> made;
    made.reserve(paths_.size());
    for (const auto& [name, path] : paths_) made.push_back({.path = path});
    try_each_file(files_, made.size(), [&](size_t i) { files_.remove(made[i]); });
  }

  std::string share() override { return prefix_; }
  void adopt(const std::string& name, const std::string& path) override { paths_[name] = path; }
  std::string stage(const std::string& name) override {
    return paths_[name] = prefix_ + std::to_string(next_++);
  }
  void closed(const std::string& /*name*/, const std::string& /*path*/) override {}
  [[nodiscard]] std::string location(const std::string& name) const override {
    return paths_.at(name);
  }
  void discard(const std::string& location) override { files_.remove({.path = location}); }
  [[nodiscard]] std::string name_of(const std::string& name) const override {
    return "a file in " + files_.name_of(path_in(folder_, folder_of(name)));
  }
  void keep() { paths_.clear(); }

 private:
  const FileSystem& files_;
  std::string folder_;
  std::string prefix_;
  int64_t next_ = 0;
  std::map<std::string, std::string> paths_;  // by name
};

}  // namespace

std::optional<Receipt> write_bundle(const Table& rows, const FileSystem& files,
                                    const FileFormat& format, WriteOptions options,
                                    const std::string& prefix, const std::string& attempt) {
  const auto is_invited = [&] { return files.find(invitation_at(prefix)).has_value(); };
  if (!is_invited()) return std::nullopt;
  options.name_file = [](const std::string& /*folder*/, int64_t index) {
    return std::to_string(index);
  };
  Attempt hidden(files, options.destination.folder, prefix + attempt + "-");
  FileMaker maker(files, format, options, hidden);
  maker.add(rows);
  maker.end_files();
  maker.wait();
  if (!is_invited()) return std::nullopt;
  // One block has one schema.
  Receipt receipt{rows->num_rows(), encode_schema(*maker.widest()),
                  encode_schema(*maker.made().at(0).schema)};
  for (const FileMaker::File& file : maker.made()) {
    receipt.files.push_back({folder_of(file.name), hidden.location(file.name)});
  }
  hidden.keep();
  return receipt;
}

}  // namespace headrace
