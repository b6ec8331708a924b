#include "stats/figures.h"

#include <array>
#include <charconv>

namespace headrace::figures {
namespace {

std::string with_decimals(double number, int decimals) {
  std::array<char, 400> digits{};  // enough for the largest double
  char* end = digits.data() + digits.size();
  return {digits.data(),
          std::to_chars(digits.data(), end, number, std::chars_format::fixed, decimals).ptr};
}

std::string three_digits(double number) {
  if (number >= 99.95) return with_decimals(number, 0);
  std::string text = with_decimals(number, number >= 9.995 ? 1 : 2);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

}  // namespace

std::string count(int64_t number) {
  std::string text = std::to_string(number);
  const int64_t sign = number < 0 ? 1 : 0;
  for (int64_t at = std::ssize(text) - 3; at > sign; at -= 3) text.insert(at, ",");
  return text;
}

std::string count(int64_t number, std::string_view one, std::string_view many) {
  const std::string text = count(number) + " ";
  if (number == 1) return text + std::string(one);
  return text + (many.empty() ? std::string(one) + "s" : std::string(many));
}

std::string size(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {" B", " KiB", " MiB", " GiB"}) {
    if (amount < 1024) return three_digits(amount) + unit;
    amount /= 1024;
  }
  return three_digits(amount) + " TiB";
}

std::string duration(double seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 1e-3) return three_digits(seconds * 1e6) + " us";
  return seconds < 1 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds) + " s";
}

std::string percent(double share, int decimals) {
  return with_decimals(share * 100, decimals) + "%";
}

}  // namespace headrace::figures
