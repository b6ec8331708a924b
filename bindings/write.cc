// Writing a stream to files.

#include <arrow/scalar.h>
#include <arrow/table.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "block/ipc.h"
#include "engine/stream.h"
#include "io/numpy_writer.h"
#include "io/parquet_writer.h"
#include "io/text_writer.h"
#include "os/wire.h"
#include "write/bundle_writer.h"
#include "write/dataset_writer.h"
#include "write/log_files.h"
#include "write/resumable_writer.h"

namespace headrace::bindings {
namespace {

struct Format {
  std::shared_ptr<const FileFormat> format;
};

/// The callables must outlive it.
Resumption with_calls(Resumption resumption, nb::handle encode, nb::handle position_after = {}) {
  resumption.encode = [encode](const WriteProgress& progress) {
    const GilHeld held;
    return nb::cast<std::string>(encode(WriteProgress(progress)));
  };
  resumption.position_after = [position_after](int64_t rows) {
    const GilHeld held;
    return nb::cast<std::string>(position_after(rows));
  };
  return resumption;
}

using Resuming = std::tuple<Resumption, nb::callable, nb::callable>;

WriteOptions options_of(const Session& session, const Destination& destination,
                        const CutOptions& cut, const std::optional<nb::bytes>& schema,
                        int threads) {
  return {.destination = destination,
          .cut = cut,
          .schema = schema ? decode_schema(to_string(*schema)) : nullptr,
          .threads = threads,
          .memory_bytes = session.welcome().budget / kWritesPerBudget,
          .spill_folder = session.welcome().spill_folder,
          .notices = {.warn = warn}};
}

/// Reads a stream of blocks, or one of receipts, which a callable opens when given their prefix.
class Reader {
 public:
  /// The source, and any stream that it opens, must outlive it.
  WriteInput input_from(nb::handle source) {
    if (source.is_none() || nb::try_cast(source, stream_)) {
      if (stream_ != nullptr) stream_->set_role(ConsumerRole::kWrite);
      return [this] { return next_block(); };
    }
    const auto start = [this, source](const std::string& prefix) {
      const GilHeld held;
      stream_ = nb::cast<Stream*>(source(prefix));
    };
    const auto stop = [this] {
      if (stream_ != nullptr) stream_->close();
    };
    return Delegates{start, [this] { return next_receipt(); }, stop};
  }

 private:
  Table next_block() { return stream_ != nullptr ? stream_->next() : nullptr; }

  std::optional<Receipt> next_receipt() {
    const auto received = stream_->next_receipt();
    if (!received) return std::nullopt;
    const auto cell = unwrap(received->first->column(0)->GetScalar(0));
    return wire::decode<Receipt>(dynamic_cast<const arrow::BaseBinaryScalar&>(*cell).view());
  }

  Stream* stream_ = nullptr;
};

void write_stream(nb::handle source, const Session& session, const FileSystemSpec& files,
                  const Format& format, const Destination& destination, const CutOptions& cut,
                  const nb::callable& name_file, const std::optional<nb::bytes>& schema,
                  int threads, const std::optional<Resuming>& resuming) {
  WriteOptions options = options_of(session, destination, cut, schema, threads);
  options.name_file = [&](const std::string& folder, int64_t index) {
    const GilHeld held;
    return nb::cast<std::string>(name_file(folder, index));
  };
  std::optional<Resumption> resumption;
  if (resuming) resumption = std::apply(with_calls, *resuming);
  Reader reader;
  const WriteInput input = reader.input_from(source);
  const GilReleased released;
  const HeedsSignals interruptible;
  if (resumption) {
    write_resumably(input, *open_file_system(files), *format.format, options, *resumption);
  } else {
    write_dataset(input, *open_file_system(files), *format.format, options);
  }
}

std::optional<nb::bytes> write_one_bundle(const Block& rows, const Session& session,
                                          const FileSystemSpec& files, const Format& format,
                                          const std::string& folder, const CutOptions& cut,
                                          const std::optional<nb::bytes>& schema, int threads,
                                          const std::string& prefix, const std::string& attempt) {
  WriteOptions options = options_of(session, {.folder = folder}, cut, schema, threads);
  std::optional<Receipt> receipt;
  {
    const GilReleased released;
    receipt = write_bundle(rows.table, *open_file_system(files), *format.format, std::move(options),
                           prefix, attempt);
  }
  return receipt ? std::optional(to_bytes(wire::encode(*receipt))) : std::nullopt;
}

void bind_parquet_options(nb::module_& module) {
  using P = ParquetOptions;
  nb::class_<P>(module, "ParquetOptions")
      .def(nb::init<>())
      .def_rw("compression", &P::compression)
      .def_rw("compression_level", &P::compression_level)
      .def_rw("use_dictionary", &P::use_dictionary)
      .def_rw("write_statistics", &P::write_statistics)
      .def_rw("column_encoding", &P::column_encoding)
      .def_rw("version", &P::version)
      .def_rw("data_page_version", &P::data_page_version)
      .def_rw("coerce_timestamps", &P::coerce_timestamps)
      .def_rw("data_page_size", &P::data_page_size)
      .def_rw("max_rows_per_page", &P::max_rows_per_page)
      .def_rw("write_batch_size", &P::write_batch_size)
      .def_rw("dictionary_pagesize_limit", &P::dictionary_pagesize_limit)
      .def_rw("sorting_columns", &P::sorting_columns)
      .def_rw("allow_truncated_timestamps", &P::allow_truncated_timestamps)
      .def_rw("use_deprecated_int96_timestamps", &P::use_deprecated_int96_timestamps)
      .def_rw("use_compliant_nested_type", &P::use_compliant_nested_type)
      .def_rw("store_decimal_as_integer", &P::store_decimal_as_integer)
      .def_rw("write_time_adjusted_to_utc", &P::write_time_adjusted_to_utc)
      .def_rw("store_schema", &P::store_schema)
      .def_rw("write_page_checksum", &P::write_page_checksum)
      .def_rw("write_page_index", &P::write_page_index)
      .def("format", [](const P& options) { return Format{parquet_format(options)}; });
}

void bind_other_formats(nb::module_& module) {
  using C = CsvWriting;
  nb::class_<C>(module, "CsvWriting")
      .def(nb::init<>())
      .def_rw("include_header", &C::include_header)
      .def_rw("delimiter", &C::delimiter)
      .def_rw("null_string", &C::null_string)
      .def_rw("eol", &C::eol)
      .def_rw("quoting_style", &C::quoting_style)
      .def_rw("quoting_header", &C::quoting_header)
      .def("format", [](const C& options, const std::string& codec) {
        return Format{csv_format(options, codec)};
      });
  using J = JsonWriting;
  nb::class_<J>(module, "JsonWriting")
      .def(nb::init<>())
      .def_rw("lines", &J::lines)
      .def_rw("ascii", &J::ascii)
      .def_rw("epoch", &J::epoch)
      .def_rw("time_unit", &J::time_unit)
      .def_rw("decimals", &J::decimals)
      .def("format", [](const J& options, const std::string& codec) {
        return Format{json_format(options, codec)};
      });
  module.def("numpy_format", [](const Session& session) {
    return Format{numpy_format(session.welcome().spill_folder)};
  });
}

void bind_progress(nb::module_& module) {
  nb::enum_<WritePhase>(module, "WritePhase")
      .value("writing", WritePhase::kWriting)
      .value("widening", WritePhase::kWidening)
      .value("publishing", WritePhase::kPublishing)
      .value("done", WritePhase::kDone);
  nb::class_<LoggedFile>(module, "LoggedFile")
      .def(nb::init<std::string, std::string, int64_t, int64_t, size_t>(), nb::arg("name"),
           nb::arg("staged"), nb::arg("size"), nb::arg("index") = 0, nb::arg("schema") = 0)
      .def_ro("name", &LoggedFile::name)
      .def_ro("staged", &LoggedFile::staged)
      .def_ro("size", &LoggedFile::size)
      .def_ro("index", &LoggedFile::index)
      .def_ro("schema", &LoggedFile::schema);
  nb::class_<WriteProgress>(module, "WriteProgress")
      .def(nb::init<>())
      .def_rw("number", &WriteProgress::number)
      .def_rw("phase", &WriteProgress::phase)
      .def_rw("position", &WriteProgress::position)
      .def_rw("widest_schema", &WriteProgress::widest_schema)
      .def_rw("schemas", &WriteProgress::schemas)
      .def_rw("files", &WriteProgress::files)
      .def_rw("saved_rows", &WriteProgress::saved_rows);
}

void bind_resuming(nb::module_& module) {
  module.attr("RESUME_FOLDER") = std::string(kResumeFolder);
  nb::class_<Resumption>(module, "Resumption")
      .def("__init__", [](Resumption* self, WriteProgress progress, std::vector<std::string> logs,
                          std::string run_id, double seconds, bool keeps_files_open) {
        new (self) Resumption{.progress = std::move(progress),
                              .logs = std::move(logs),
                              .run_id = std::move(run_id),
                              .interval = std::chrono::duration<double>(seconds),
                              .keeps_files_open = keeps_files_open};
      });
  nb::class_<LogFile>(module, "LogFile")
      .def_ro("name", &LogFile::name)
      .def_ro("number", &LogFile::number)
      .def_prop_ro("text", [](const LogFile& log) { return to_bytes(log.text); });
  module.def(
      "read_logs",
      [](const FileSystemSpec& files, const std::string& folder) {
        return read_logs(*open_file_system(files), folder);
      },
      Waits());
  module.def("finish_resumed_write", [](const FileSystemSpec& files, const Destination& destination,
                                        const Resumption& given, const nb::callable& encode) {
    const Resumption resumption = with_calls(given, encode);
    const GilReleased released;
    const HeedsSignals interruptible;
    finish_resumed_write(*open_file_system(files), destination, resumption, {.warn = warn});
  });
}

}  // namespace

void bind_write(nb::module_& module) {
  const nb::class_<Format> format(module, "FileFormat");
  bind_parquet_options(module);
  bind_other_formats(module);
  bind_progress(module);
  bind_resuming(module);
  nb::enum_<SaveMode>(module, "SaveMode")
      .value("APPEND", SaveMode::kAppend)
      .value("CREATE", SaveMode::kCreate)
      .value("OVERWRITE", SaveMode::kOverwrite);
  nb::class_<Destination>(module, "Destination")
      .def(nb::init<std::string, std::string, SaveMode, bool>());
  nb::class_<CutOptions>(module, "CutOptions")
      .def(nb::init<>())
      .def_rw("partition_columns", &CutOptions::partition_columns)
      .def_rw("min_file_rows", &CutOptions::min_file_rows)
      .def_rw("min_file_bytes", &CutOptions::min_file_bytes)
      .def_rw("max_file_rows", &CutOptions::max_file_rows)
      .def_rw("part_rows", &CutOptions::part_rows);
  module.def(
      "is_taken",
      [](const FileSystemSpec& files, const std::string& path, bool empty_is_free) {
        return is_taken(*open_file_system(files), path, empty_is_free);
      },
      Waits());
  module.def("write_stream", write_stream, nb::arg("source").none(), nb::arg("session"),
             nb::arg("files"), nb::arg("format"), nb::arg("destination"), nb::arg("cut"),
             nb::arg("name_file"), nb::arg("schema").none(), nb::arg("threads"),
             nb::arg("resuming").none());
  module.def("write_bundle", write_one_bundle, nb::arg("rows"), nb::arg("session"),
             nb::arg("files"), nb::arg("format"), nb::arg("folder"), nb::arg("cut"),
             nb::arg("schema").none(), nb::arg("threads"), nb::arg("prefix"), nb::arg("attempt"));
}

}  // namespace headrace::bindings
