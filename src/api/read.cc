#include "headrace/read.h"

#include <arrow/table.h>

#include "api/access.h"
#include "api/errors.h"
#include "api/job.h"
#include "api/locate.h"
#include "api/plan.h"
#include "api/seeds.h"
#include "block/ipc.h"
#include "io/text_sample.h"
#include "io/text_stream.h"

namespace headrace::data {
namespace {

using detail::Access;
using detail::Plan;
using Input = decltype(SourceSpec::input);

/// What a reader does where its options say nothing.
struct Habits {
  std::vector<std::string> extensions;
  bool finds_compressed = false;
  bool has_partitions = false;
};

Listing find_files(const detail::Location& location, const FileOptions& options,
                   const Habits& habits) {
  std::vector<std::string> extensions = options.file_extensions.value_or(habits.extensions);
  for (std::string& extension : extensions) extension.erase(0, extension.find_first_not_of('.'));
  Listing listing = list_files(open_file_system(location.files), location.paths,
                               {extensions, habits.finds_compressed, options.ignore_missing_paths});
  if (listing.files.empty()) {
    throw Error(ErrorKind::kNotFound,
                "none of the paths exists, such as " + location.paths.front());
  }
  if (options.hive_partitioning.value_or(habits.has_partitions)) detail::add_hive_labels(listing);
  if (!options.include_paths) return listing;
  for (FileEntry& file : listing.files) {
    std::erase_if(file.labels, [](const Label& label) { return label.name == "path"; });
    file.labels.push_back({"path", Label::Kind::kPath});
  }
  return listing;
}

/// The folder may move, so a file counts by its name and size.
std::string identity_of(const Listing& listing) {
  std::string files;
  for (const FileEntry& file : listing.files) {
    files += file.path.substr(file.path.rfind('/') + 1) + "/" + std::to_string(file.size) + "/";
  }
  for (const Label& label : listing.files.front().labels) files += label.name + "=";
  return std::to_string(detail::stable_digest(files));
}

/// `settings` are those of the format that decide the rows or the blocks.
Dataset read_files(const std::string& name, const Paths& paths, const FileOptions& options,
                   const Habits& habits, std::string settings,
                   const std::function<Input(Listing)>& input_of) {
  const auto workers = static_cast<int32_t>(detail::positive("concurrency", options.concurrency));
  SourceSpec source{.parts = detail::positive("override_num_blocks", options.override_num_blocks)};
  settings += " " + std::to_string(source.parts);
  if (options.shuffle) {
    settings +=
        " " + detail::settings_of(source.file_shuffle.emplace(detail::seed_of(*options.shuffle)));
  }
  return detail::typed([&] {
    const detail::Location location = detail::locate(paths.all);
    Listing listing = find_files(location, options, habits);
    detail::stop_at_exit();
    settings += " " + identity_of(listing);
    source.file_system = location.files;
    source.input = input_of(std::move(listing));
    return Access::dataset_of(Plan::of({name, std::move(source), {.most = workers}}, settings));
  });
}

Dataset read_records(const std::string& name, const Paths& paths, const FileOptions& options,
                     const Habits& habits, const TextOptions& format,
                     const std::string& settings = {}) {
  return read_files(name, paths, options, habits, settings, [&](Listing listing) {
    std::vector<FileEntry> sampled = files_to_sample(listing);
    return TextInput{std::move(listing), format, std::move(sampled)};
  });
}

Dataset numbered(RangeInput input, const RangeOptions& options) {
  const int64_t parts = detail::positive("override_num_blocks", options.override_num_blocks);
  std::string settings =
      std::to_string(detail::at_least(0, "n", input.rows)) + " " + std::to_string(parts);
  for (const int64_t extent : input.shape.value_or(std::vector<int64_t>{})) {
    settings += " " + std::to_string(detail::at_least(0, "an extent", extent));
  }
  return Access::dataset_of(Plan::of({"ReadRange", SourceSpec{std::move(input), parts}}, settings));
}

Dataset stored(const std::string& name, const std::vector<Table>& tables, int64_t block_bytes) {
  return detail::typed([&] {
    const std::shared_ptr<Session> session = detail::current_session();
    StoreWriter writer(session);
    for (const Table& table : tables) writer.put(table, block_bytes);
    return Access::dataset_of(Plan::stored(name, writer, session));
  });
}

}  // namespace

Dataset range(int64_t n, const RangeOptions& options) { return numbered({n}, options); }

Dataset range_tensor(int64_t n, const std::vector<int64_t>& shape, const RangeOptions& options) {
  if (shape.empty()) throw InvalidError("shape needs at least one dimension");
  return numbered({n, shape}, options);
}

Dataset from_arrow(const std::shared_ptr<arrow::Table>& table, const DataContext& context) {
  if (!table) throw InvalidError("from_arrow() was given a null table");
  detail::typed([&] { check(table->Validate(), "the table is not valid"); });
  detail::at_least(1, "target_max_block_size", context.target_max_block_size);
  return stored("FromArrow", {table}, context.target_max_block_size).with_context(context);
}

Dataset from_blocks(const std::vector<Batch>& blocks) {
  std::vector<Table> tables(blocks.size());
  std::ranges::transform(blocks, tables.begin(), Access::table_of);
  return stored("FromBlocks", tables, 0);
}

Dataset read_parquet(const Paths& paths, const ParquetOptions& options) {
  std::optional<std::vector<std::string>> columns;
  if (!options.columns.empty()) columns = options.columns;
  if (columns && options.files.include_paths && std::ranges::count(*columns, "path") == 0) {
    columns->emplace_back("path");
  }
  std::string settings = options.merge_schema ? "merged" : "";
  for (const std::string& name : columns.value_or(std::vector<std::string>{}))
    settings += "," + name;
  const Habits habits{.extensions = {"parquet"}, .has_partitions = true};
  return read_files("ReadParquet", paths, options.files, habits, settings, [&](Listing listing) {
    return ParquetInput{
        .listing = std::move(listing), .columns = columns, .merges_schemas = options.merge_schema};
  });
}

Dataset read_csv(const Paths& paths, const CsvOptions& options) {
  if (!options.encoding.empty() && !knows_encoding(options.encoding)) {
    throw InvalidError("the encoding \"" + options.encoding + "\" is not known");
  }
  std::string settings = std::string(1, options.delimiter.value_or('?')) + options.encoding;
  for (const std::string& name : options.column_names) settings += "," + name;
  CsvReading reading{.column_names = options.column_names, .delimiter = options.delimiter};
  if (options.column_types) {
    for (const auto& field : options.column_types->fields()) {
      settings += ";" + field->name() + ":" + std::to_string(field->type()->id());
    }
    reading.column_types = detail::typed([&] { return encode_schema(*options.column_types); });
  }
  return read_records("ReadCSV", paths, options.files, {{}, true, true},
                      {.format = reading, .encoding = options.encoding}, settings);
}

Dataset read_json(const Paths& paths, const FileOptions& options) {
  return read_records("ReadJSON", paths, options, {{"json", "jsonl"}, true, true}, {JsonReading{}});
}

Dataset read_text(const Paths& paths, const FileOptions& options) {
  return read_records("ReadText", paths, options, {.finds_compressed = true}, {LineReading{}});
}

Dataset read_binary_files(const Paths& paths, const FileOptions& options) {
  return read_files("ReadBinary", paths, options, {}, {},
                    [](Listing listing) { return WholeFilesInput{std::move(listing)}; });
}

}  // namespace headrace::data
