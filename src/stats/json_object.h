#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "io/json_values.h"

namespace headrace {

/// Builds the text of one JSON object, in ASCII and on one line.
class JsonObject {
 public:
  JsonObject& put(std::string_view key, std::string_view text) {
    append_json_string(text, /*ascii=*/true, start(key));
    return *this;
  }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  JsonObject& put(std::string_view key, Number value) {
    if constexpr (std::is_same_v<Number, bool>) {
      start(key) += value ? "true" : "false";
    } else {
      append_number(value, start(key));
    }
    return *this;
  }
  JsonObject& put(std::string_view key, const JsonObject& object) {
    return put_json(key, object.text());
  }
  JsonObject& put_json(std::string_view key, std::string_view json) {
    start(key) += json;
    return *this;
  }
  /// `encode` gives the JSON of one item.
  JsonObject& put_all(std::string_view key, const auto& items, auto encode) {
    start(key) += '[';
    for (const auto& item : items) (members_ += encode(item)) += ',';
    if (!items.empty()) members_.pop_back();
    members_ += ']';
    return *this;
  }

  [[nodiscard]] std::string text() const { return "{" + members_ + "}"; }

 private:
  std::string& start(std::string_view key) {
    if (!members_.empty()) members_ += ',';
    append_json_string(key, /*ascii=*/true, members_);
    return members_ += ':';
  }

  std::string members_;
};

}  // namespace headrace
