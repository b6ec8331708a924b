// A file may mark any column as a tensor. Two columns, however marked, give an Error or else widen
// to a type to which both convert as valid arrays.

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>

#include "block/dense.h"
#include "block/schema.h"
#include "block/tensor.h"
#include "headrace/error.h"
#include "target.h"

namespace headrace::fuzz {
namespace {

constexpr int32_t kHuge = 1 << 30;

DataType any_type(Choices& choices, int depth);

std::string any_numbers(Choices& choices) {
  std::string text = "[";
  for (size_t left = choices.below(4); left > 0; --left) {
    text += choices.one_of({"1", "2", "0", "3", "-1", "4294967296", "1.5", "null"});
    if (left > 1) text += ',';
  }
  return text + "]";
}

/// Takes the way of a stored schema, through the text of the extension's metadata.
DataType any_tensor(Choices& choices, int depth) {
  const DataType element = any_type(choices, depth);
  const DataType storage = arrow::fixed_size_list(element, choices.one_of({1, 2, 0, 3, 4, 6}));
  std::string text = R"({"shape":)" + any_numbers(choices);
  if (choices.below(4) == 1) text += R"(,"permutation":)" + any_numbers(choices);
  if (choices.below(4) == 1) text += R"(,"dim_names":["a","b"])";
  const arrow::extension::FixedShapeTensorType parser(arrow::int8(), 1, {1});
  return parser.Deserialize(storage, text + "}").ValueOr(storage);
}

DataType any_type(Choices& choices, int depth) {
  switch (depth == 0 ? 0 : choices.below(7)) {
    case 0:
      return choices.one_of({arrow::int64(), arrow::uint8(), arrow::float32(), arrow::float64(),
                             arrow::boolean(), arrow::utf8(), arrow::null()});
    case 1:
      return any_tensor(choices, depth - 1);
    case 2:
      return arrow::list(any_type(choices, depth - 1));
    case 3:
      return arrow::large_list(any_type(choices, depth - 1));
    case 4: {
      const DataType element = any_type(choices, depth - 1);
      return arrow::fixed_size_list(element, choices.one_of({1, 2, 0, kHuge}));
    }
    case 5:
      return ragged_field("", any_type(choices, depth - 1))->type();
    default: {
      arrow::FieldVector parts;
      for (size_t left = choices.below(4); left > 0; --left) {
        const char* name = choices.one_of({"data", "shape", "other"});
        parts.push_back(arrow::field(name, any_type(choices, depth - 1)));
      }
      return arrow::struct_(parts);
    }
  }
}

Schema any_schema(Choices& choices) {
  const DataType type = any_type(choices, 4);
  const char* mark = choices.one_of({"headrace.tensor", "headrace.guess", "other"});
  const char* value = choices.one_of({"ragged", ""});
  return arrow::schema({arrow::field("x", type, true, arrow::key_value_metadata({mark}, {value}))});
}

void convert(const Schema& from, const Schema& to, int64_t rows) {
  const DataType type = from->field(0)->type();
  // Even a null row of such a type takes gigabytes.
  if ((type->ToString() + to->ToString()).find(std::to_string(kHuge)) != std::string::npos) return;
  const Array column = unwrap(arrow::MakeArrayOfNull(type, rows + 1))->Slice(1);
  if (!column->ValidateFull().ok()) return;  // Arrow's own, for nulls inside an extension type
  const Table table = conform(arrow::Table::Make(from, {column}), to);
  require(table->num_rows() == rows && table->schema()->Equals(*to), "a table takes the schema");
  const arrow::Status valid = table->ValidateFull();
  require(valid.ok(),
          type->ToString() + " converts to a valid " + to->ToString() + ", but " + valid.message());
}

void widen_two(Choices& choices) try {
  const Schema first = any_schema(choices);
  const Schema second = any_schema(choices);
  require(dense_width(*first->field(0)->type()).value_or(0) >= 0, "a row's width is not negative");
  const Schema wider = widen(first, second, "one", "another");
  for (const Schema& schema : {first, second}) {
    convert(schema, wider, static_cast<int64_t>(choices.below(3)));
  }
} catch (const Error& error) {
  const std::string message = error.what();
  require(message.find("\"x\"") != std::string::npos, "this names the column: " + message);
}

}  // namespace
}  // namespace headrace::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  headrace::fuzz::Choices choices(data, size);
  headrace::fuzz::widen_two(choices);
  return 0;
}
