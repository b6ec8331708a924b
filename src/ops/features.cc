#include "ops/features.h"

#include <arrow/array/array_dict.h>
#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "block/tensor.h"
#include "headrace/error.h"
#include "memory/recycling_pool.h"

namespace headrace {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
/// Beyond this, a float32 cannot tell codes apart.
constexpr int32_t kMostCategories = 1 << 24;
/// Rows are transposed this many at a time, so that the lines being written stay in the cache.
constexpr int64_t kTileRows = 64;
constexpr size_t kMostColumnsNamed = 20;

bool is_usable(const arrow::DataType& type) {
  const arrow::Type::type id = type.id();
  return arrow::is_numeric(id) || arrow::is_decimal(id) || id == arrow::Type::BOOL ||
         id == arrow::Type::NA || id == arrow::Type::DICTIONARY;
}

Error unusable(const arrow::FieldVector& fields) {
  std::string list;
  for (size_t i = 0; i < std::min(fields.size(), kMostColumnsNamed); ++i) {
    const std::string type = tensor_element(*fields[i]) ? "tensor" : fields[i]->type()->ToString();
    list += (i == 0 ? "\"" : ", \"") + fields[i]->name() + "\" (" + type + ")";
  }
  if (fields.size() > kMostColumnsNamed) {
    list += " and " + std::to_string(fields.size() - kMostColumnsNamed) + " more";
  }
  return {ErrorKind::kInvalid,
          "Trees train on numbers, booleans and categories, and cannot use these columns: " + list +
              ". Drop them, or convert them; strings become categories by astype(\"category\")."};
}

Array cast(const arrow::Array& array, const DataType& type,
           const arrow::compute::CastOptions& options, const std::string& place) {
  arrow::compute::ExecContext context(recycling_pool());
  return unwrap(arrow::compute::Cast(array, type, options, &context), place);
}

std::shared_ptr<arrow::Buffer> allocate_floats(int64_t count) {
  return unwrap(arrow::AllocateBuffer(count * int64_t{sizeof(float)}, recycling_pool()));
}

/// Writes `columns`, which lie one after another, as rows.
void transpose(std::span<const float> columns, int64_t rows, int64_t width, std::span<float> out) {
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t last = std::min(first + kTileRows, rows);
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = first; row < last; ++row) {
        out[(row * width) + column] = columns[(column * rows) + row];
      }
    }
  }
}

}  // namespace

class FeatureAssembler::Column {
 public:
  explicit Column(const std::string& name) : seen_{name}, place_("column \"" + name + "\"") {}

  /// `out` has room for exactly the chunk.
  void convert(const arrow::Array& chunk, std::span<float> out) {
    const bool coded = chunk.type_id() == arrow::Type::DICTIONARY;
    if (coded) {
      convert_codes(static_cast<const arrow::DictionaryArray&>(chunk), out);
    } else {
      convert_numbers(chunk, out);
    }
    // A chunk with nothing present says nothing about the kind: its type is often a guess.
    if (measure(out) > 0 && !coded) has_numbers_ = true;
    if (has_numbers_ && unifier_) {
      throw Error(ErrorKind::kSchema,
                  place_ + " has categories in one block and numbers in another");
    }
  }

  FeatureColumn finish() {
    if (unifier_)
      check(unifier_->GetResultWithIndexType(arrow::int32(), &seen_.categories), place_);
    return std::move(seen_);
  }

 private:
  void convert_numbers(const arrow::Array& chunk, std::span<float> out) const {
    const Array floats =
        cast(chunk, arrow::float32(), arrow::compute::CastOptions::Unsafe(), place_);
    std::copy_n(static_cast<const arrow::FloatArray&>(*floats).raw_values(), out.size(),
                out.data());
    if (floats->null_count() == 0) return;
    for (int64_t row = 0; row < floats->length(); ++row) {
      if (floats->IsNull(row)) out[row] = kMissing;
    }
  }

  void convert_codes(const arrow::DictionaryArray& chunk, std::span<float> out) {
    if (chunk.dictionary()->length() == 0) {
      std::ranges::fill(out, kMissing);
      return;
    }
    learn(chunk);
    const auto codes = codes_->span_as<int32_t>().first(dictionary_->length());
    for (int64_t row = 0; row < chunk.length(); ++row) {
      if (chunk.IsNull(row)) {
        out[row] = kMissing;
        continue;
      }
      const auto index = static_cast<size_t>(chunk.GetValueIndex(row));
      if (index >= codes.size()) throw Error(ErrorKind::kInvalid, place_ + " has a damaged code");
      out[row] = static_cast<float>(codes[index]);
    }
  }

  /// Makes `codes_` those of the chunk's dictionary.
  void learn(const arrow::DictionaryArray& chunk) {
    Array dictionary = chunk.dictionary();
    if (unifier_) {
      dictionary =
          cast(*dictionary, dictionary_->type(), arrow::compute::CastOptions::Safe(), place_);
      if (dictionary->Equals(*dictionary_)) return;
      seen_.one_dictionary = false;
    } else {
      unifier_ = unwrap(arrow::DictionaryUnifier::Make(dictionary->type()), place_);
      seen_.ordered = chunk.dict_type()->ordered();
    }
    check(unifier_->Unify(*dictionary, &codes_), place_);
    dictionary_ = std::move(dictionary);
    if (std::ranges::max(codes_->span_as<int32_t>().first(dictionary_->length())) >=
        kMostCategories) {
      throw Error(ErrorKind::kInvalid,
                  place_ + " has more than " + std::to_string(kMostCategories) + " categories");
    }
  }

  /// Returns how many of the values are present.
  int64_t measure(std::span<const float> values) {
    // Separate lanes let the compiler use vector instructions. Comparisons with NaN are false.
    constexpr size_t kLanes = 32;
    std::array<float, kLanes> least{};
    std::array<float, kLanes> most{};
    least.fill(seen_.least);
    most.fill(seen_.most);
    const auto take = [&](std::span<const float> some) {
      for (size_t lane = 0; lane < some.size(); ++lane) {
        least[lane] = some[lane] < least[lane] ? some[lane] : least[lane];
        most[lane] = some[lane] > most[lane] ? some[lane] : most[lane];
      }
    };
    size_t at = 0;
    for (; at + kLanes <= values.size(); at += kLanes) take(values.subspan(at, kLanes));
    take(values.subspan(at));
    seen_.least = std::ranges::min(least);
    seen_.most = std::ranges::max(most);
    const int64_t present = std::ranges::count_if(values, [](float x) { return !std::isnan(x); });
    seen_.present += present;
    return present;
  }

  FeatureColumn seen_;
  std::string place_;
  bool has_numbers_ = false;
  std::unique_ptr<arrow::DictionaryUnifier> unifier_;
  Array dictionary_;                      // the latest
  std::shared_ptr<arrow::Buffer> codes_;  // an int32 for each of its entries
};

FeatureAssembler::FeatureAssembler(std::optional<std::vector<std::string>> only,
                                   std::vector<std::string> ignored)
    : only_(std::move(only)), ignored_(std::move(ignored)) {
  if (only_) std::ranges::sort(*only_);
  std::ranges::sort(ignored_);
}

FeatureAssembler::~FeatureAssembler() = default;

int64_t FeatureAssembler::width() const { return std::ssize(columns_); }

bool FeatureAssembler::wants(const std::string& name) const {
  return (!only_ || std::ranges::binary_search(*only_, name)) &&
         !std::ranges::binary_search(ignored_, name);
}

std::vector<int> FeatureAssembler::match(const arrow::Schema& schema) {
  std::vector<int> sources(columns_.size(), -1);
  arrow::FieldVector refused;
  for (int index = 0; index < schema.num_fields(); ++index) {
    const Field& field = schema.field(index);
    if (!wants(field->name())) continue;
    if (!is_usable(*field->type())) refused.push_back(field);
    const auto [place, is_new] = places_.try_emplace(field->name(), columns_.size());
    if (is_new) {
      columns_.emplace_back(field->name());
      sources.push_back(-1);
    }
    if (std::exchange(sources[place->second], index) >= 0) {
      throw Error(ErrorKind::kInvalid, "two columns are named \"" + field->name() + "\"");
    }
  }
  if (!refused.empty()) throw unusable(refused);
  return sources;
}

Table FeatureAssembler::assemble(const arrow::Table& block) {
  const std::vector<int> sources = match(*block.schema());
  const int64_t rows = block.num_rows();
  const int64_t count = rows * width();
  const auto by_column = allocate_floats(count);
  for (int64_t column = 0; column < width(); ++column) {
    auto out = by_column->mutable_span_as<float>().subspan(column * rows, rows);
    if (sources[column] < 0) {
      std::ranges::fill(out, kMissing);
      continue;
    }
    for (const Array& chunk : block.column(sources[column])->chunks()) {
      columns_[column].convert(*chunk, out.first(chunk->length()));
      out = out.subspan(chunk->length());
    }
  }
  const auto by_row = allocate_floats(count);
  transpose(by_column->span_as<float>(), rows, width(), by_row->mutable_span_as<float>());
  return arrow::Table::Make(arrow::schema({arrow::field("values", arrow::float32())}),
                            {std::make_shared<arrow::FloatArray>(count, by_row)});
}

std::vector<FeatureColumn> FeatureAssembler::finish() {
  std::vector<FeatureColumn> seen;
  seen.reserve(columns_.size());
  for (Column& column : columns_) seen.push_back(column.finish());
  return seen;
}

FeatureGatherer::FeatureGatherer(std::vector<FeaturePick> picks) : width_(std::ssize(picks)) {
  const auto is_plain = [](const FeaturePick& p) { return p.source >= 0 && p.recoded.empty(); };
  for (FeaturePick& pick : picks) {
    if (!runs_.empty() && is_plain(pick) && is_plain(runs_.back().first) &&
        pick.source == runs_.back().first.source + runs_.back().columns) {
      ++runs_.back().columns;
    } else {
      runs_.push_back({std::move(pick)});
    }
  }
}

void FeatureGatherer::gather(std::span<const float> input, int64_t rows,
                             std::span<float> output) const {
  if (std::ssize(output) != rows * width_) {
    throw Error(ErrorKind::kInvalid, "the gathered matrix has the wrong size");
  }
  if (rows == 0) return;
  const int64_t input_width = std::ssize(input) / rows;
  float* out = output.data();
  for (int64_t row = 0; row < rows; ++row) {
    const float* in = input.data() + (row * input_width);
    for (const auto& [pick, columns] : runs_) {
      const int64_t held =
          pick.source < 0 ? 0 : std::clamp<int64_t>(input_width - pick.source, 0, columns);
      if (held == 1) {
        *out = in[pick.source];
      } else if (held > 1) {
        std::copy_n(in + pick.source, held, out);
      }
      std::fill(out + held, out + columns, kMissing);
      if (!pick.recoded.empty()) {
        const bool known = *out >= 0 && *out < static_cast<float>(pick.recoded.size());
        *out = known ? pick.recoded[static_cast<size_t>(*out)] : kMissing;
      }
      out += columns;
    }
  }
}

}  // namespace headrace
