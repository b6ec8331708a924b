#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "headrace/error.h"

// Encodes plain structs for another process of the same build, on this machine or another node of
// its cluster. It is not a storage format. A struct takes part by listing its members:
//
//   static auto fields(auto& s) { return std::tie(s.rows, s.name); }

namespace headrace::wire {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Specialised for a public struct, which cannot list its members itself.
template <class T>
struct Layout {
  template <class S>
  static auto fields(S& s) -> decltype(std::remove_const_t<S>::fields(s)) {
    return T::fields(s);
  }
};

template <class T>
concept Record = requires(T& value) { Layout<T>::fields(value); };

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  template <Scalar T>
  void put(T value) {
    out_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  void put(const std::string& text) {
    put(text.size());
    out_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class... T>
  void put(const std::variant<T...>& choice) {
    put(static_cast<uint8_t>(choice.index()));
    std::visit([this](const auto& item) { this->put(item); }, choice);
  }
  template <Record T>
  void put(const T& record) {
    std::apply([&](const auto&... field) { (put(field), ...); }, Layout<T>::fields(record));
  }

 private:
  std::string& out_;
};

/// Checks every length against the bytes that are left, and throws Error on a mismatch.
class Reader {
 public:
  explicit Reader(std::string_view in) : in_(in) {}

  template <Scalar T>
  void get(T& value) {
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
  }
  void get(bool& value) { value = take(1)[0] != 0; }
  void get(std::string& text) { text = take(length()); }
  template <class T>
  void get(std::vector<T>& items) {
    for (size_t left = length(); left > 0; --left) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& item) {
    if (take(1)[0] != 0) get(item.emplace());
  }
  template <class... T>
  void get(std::variant<T...>& choice) {
    const auto index = static_cast<uint8_t>(take(1)[0]);
    if (index >= sizeof...(T)) malformed();
    uint8_t at = 0;
    ((at++ == index ? get(choice.template emplace<T>()) : void()), ...);
  }
  template <Record T>
  void get(T& record) {
    std::apply([&](auto&... field) { (get(field), ...); }, Layout<T>::fields(record));
  }

  void expect_end() const {
    if (!in_.empty()) malformed();
  }

 private:
  [[noreturn]] static void malformed() {
    throw Error(ErrorKind::kEngine, "received a malformed message");
  }
  size_t length() {
    size_t size = 0;
    get(size);
    if (size > in_.size()) malformed();
    return size;
  }
  std::string_view take(size_t size) {
    if (size > in_.size()) malformed();
    const std::string_view taken = in_.substr(0, size);
    in_.remove_prefix(size);
    return taken;
  }

  std::string_view in_;
};

template <class T>
std::string encode(const T& value) {
  std::string out;
  Writer(out).put(value);
  return out;
}

template <class T>
T decode(std::string_view bytes) {
  T value{};
  Reader reader(bytes);
  reader.get(value);
  reader.expect_end();
  return value;
}

}  // namespace headrace::wire
