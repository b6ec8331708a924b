// The methods of Dataset that write it to files.

#include <array>
#include <charconv>
#include <chrono>
#include <map>

#include "api/job.h"
#include "api/locate.h"
#include "api/seat.h"
#include "headrace/dataset.h"
#include "io/numpy_writer.h"
#include "io/parquet_writer.h"
#include "io/text_writer.h"
#include "write/dataset_writer.h"

namespace headrace::data {
namespace {

struct Format {
  std::string extension;
  std::function<std::shared_ptr<const FileFormat>(const protocol::Welcome&)> make;
};

std::string padded(uint64_t number, int base, size_t width) {
  std::array<char, 20> digits{};
  const std::string text(
      digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number, base).ptr);
  return std::string(width - std::min(width, text.size()), '0') + text;
}

/// It starts with the time, so that a later write's files sort after an earlier one's.
std::string new_write_id() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return padded(now.count(), 16, 16) + padded(detail::new_luck(), 16, 16);
}

CutOptions cut_of(const WriteOptions& options, const detail::Plan& plan) {
  CutOptions cut{.partition_columns = options.partition_cols};
  const int64_t least = detail::positive("min_rows_per_file", options.min_rows_per_file);
  const int64_t most = detail::positive("max_rows_per_file", options.max_rows_per_file);
  if (most > 0 && least > most) {
    throw InvalidError("min_rows_per_file cannot be greater than max_rows_per_file");
  }
  detail::positive("row_group_size", options.row_group_size);
  cut.min_file_rows = least;
  cut.max_file_rows = options.max_rows_per_file;
  cut.part_rows = options.row_group_size;
  const auto* derived = std::get_if<DerivedInput>(&plan.logical.origin.input);
  const bool is_repartitioned = derived != nullptr &&
                                std::holds_alternative<Repartition>(derived->derivation) &&
                                std::ranges::none_of(plan.logical.steps, [](const Step& step) {
                                  const auto* udf = std::get_if<Udf>(&step.op);
                                  return udf != nullptr && (udf->batch_rows > 0 || udf->expands);
                                });
  if (least > 0 || (is_repartitioned && most == 0)) cut.min_file_bytes = 0;
  return cut;
}

/// Returns nothing if the write is to be left out.
std::optional<headrace::SaveMode> mode_for(SaveMode mode, const FileSystem& files,
                                           const std::string& folder) {
  if (mode == SaveMode::kAppend) return headrace::SaveMode::kAppend;
  if (mode == SaveMode::kOverwrite) return headrace::SaveMode::kOverwrite;
  if (!is_taken(files, folder)) return headrace::SaveMode::kCreate;
  if (mode == SaveMode::kError) throw InvalidError(files.name_of(folder) + " already exists");
  detail::warn("Nothing was written: " + files.name_of(folder) + " already exists.");
  return std::nullopt;
}

void write_files(const std::shared_ptr<const detail::Plan>& plan,
                 const std::shared_ptr<detail::Record>& record, const std::string& path,
                 const WriteOptions& options, const Format& format) {
  const CutOptions cut = cut_of(options, *plan);
  const detail::Location location = detail::typed([&] { return detail::locate({path}); });
  const auto files = open_file_system(location.files);
  const std::string& folder = location.paths.front();
  const auto mode = detail::typed([&] { return mode_for(options.mode, *files, folder); });
  if (!mode) return;
  const auto pass = detail::typed([&] { return detail::Seat(plan, record).start({}); });
  pass->use([&](Stream& stream) {
    const protocol::Welcome engine = pass->session()->welcome();
    const std::string id = new_write_id();
    stream.set_role(ConsumerRole::kWrite);
    write_dataset([&] { return stream.next(); }, *files, *format.make(engine),
                  {.destination = {folder, id, *mode},
                   .cut = cut,
                   .name_file =
                       [&](const std::string& /*folder*/, int64_t index) {
                         return id + "_" + padded(index, 10, 9) + format.extension;
                       },
                   .threads = engine.cores,
                   .memory_bytes = engine.budget / kWritesPerBudget,
                   .spill_folder = engine.spill_folder,
                   .notices = {.warn = detail::warn}});
  });
}

void refuse_row_groups(const WriteOptions& options) {
  if (options.row_group_size) throw InvalidError("only Parquet has a row_group_size");
}

/// Only codecs whose streams can be joined end to end.
std::string codec_extension(const WriteOptions& options) {
  refuse_row_groups(options);
  if (!options.compression) return {};
  const std::map<std::string, std::string> known{
      {"gzip", ".gz"}, {"bz2", ".bz2"}, {"lz4", ".lz4"}, {"zstd", ".zst"}};
  if (known.contains(*options.compression)) return known.at(*options.compression);
  throw InvalidError("compression must be gzip, bz2, lz4 or zstd, not " + *options.compression);
}

}  // namespace

void Dataset::write_parquet(const std::string& path, const WriteOptions& options) const {
  auto format = detail::typed([&] {
    return parquet_format({.compression = {{"", options.compression.value_or("snappy")}}});
  });
  write_files(plan_, record_, path, options, {".parquet", [&](const auto&) { return format; }});
}

void Dataset::write_csv(const std::string& path, const WriteOptions& options) const {
  const auto make = [&](const auto&) { return csv_format({}, options.compression.value_or("")); };
  write_files(plan_, record_, path, options, {".csv" + codec_extension(options), make});
}

void Dataset::write_json(const std::string& path, const WriteOptions& options) const {
  const auto make = [&](const auto&) { return json_format({}, options.compression.value_or("")); };
  write_files(plan_, record_, path, options, {".json" + codec_extension(options), make});
}

void Dataset::write_numpy(const std::string& path, const std::string& column,
                          const WriteOptions& options) const {
  refuse_row_groups(options);
  if (options.compression || !options.partition_cols.empty()) {
    throw InvalidError("write_numpy() takes no compression and no partition_cols");
  }
  const auto make = [](const protocol::Welcome& engine) {
    return numpy_format(engine.spill_folder);
  };
  write_files(select_columns({column}).plan_, record_, path, options, {".npy", make});
}

}  // namespace headrace::data
