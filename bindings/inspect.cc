// How files are laid out, for `headrace inspect`.

#include <arrow/util/compression.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <parquet/metadata.h>

#include <set>

#include "bindings.h"
#include "io/parquet_files.h"

namespace headrace::bindings {
namespace {

using FileLayout = std::pair<std::vector<std::pair<int64_t, int64_t>>, std::vector<std::string>>;

FileLayout layout_of(const Footer& footer) {
  FileLayout layout;
  const std::vector<int> leaves = footer.leaves_of(*footer.schema);
  for (int group = 0; group < footer.row_groups(); ++group) {
    layout.first.emplace_back(footer.rows(group), footer.decoded_bytes(group, leaves, 0));
  }
  if (footer.row_groups() == 0) return layout;
  std::set<std::string> codecs;
  const auto first = footer.metadata->RowGroup(0);
  for (const int leaf : leaves) {
    codecs.insert(arrow::util::Codec::GetCodecAsString(first->ColumnChunk(leaf)->compression()));
  }
  layout.second = {codecs.begin(), codecs.end()};
  return layout;
}

std::vector<FileLayout> parquet_layouts(const FileSystemSpec& spec, const Listing& listing) {
  FooterStream footers(
      std::make_shared<ParquetFiles>(ParquetFiles{open_file_system(spec), listing}));
  std::vector<FileLayout> layouts;
  while (const auto footer = footers.next()) {
    throw_if_interrupted();
    layouts.push_back(layout_of(*footer));
  }
  return layouts;
}

}  // namespace

void bind_inspect(nb::module_& module) { module.def("parquet_layouts", parquet_layouts, Waits()); }

}  // namespace headrace::bindings
