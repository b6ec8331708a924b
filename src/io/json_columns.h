#pragma once

#include "block/block.h"
#include "io/text_format.h"

namespace headrace {

struct JsonTyping {
  Typing typing = Typing::kStream;
  bool dates_by_name = false;
  bool has_disguises = false;  ///< Whether the text went through `disguise_numbers`.
};

/// The schema for Arrow's parser, which then takes both numbers and strings where text is declared.
Schema schema_for_parser(const arrow::Schema& declared);

/// Gives types to the rows from Arrow's parser, whose scalars are still text. The result has all of
/// `known`'s columns and fields. `declared` may be null. Throws BadText, with no offset.
Table convert_json(const Array& parsed, const Schema& declared, const Schema& known,
                   JsonTyping typing);

/// How a message ends if a column's values are of several kinds.
std::string json_type_fix(const std::string& column);

}  // namespace headrace
