#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Numbers as people read them, in any locale.

namespace headrace::figures {

/// "1,234"
std::string count(int64_t number);
/// "1 task", "1,234 tasks"
std::string count(int64_t number, std::string_view one, std::string_view many = {});
/// "1.5 MiB"
std::string size(int64_t bytes);
/// "12 µs" is written "12 us", for logs that take only ASCII.
std::string duration(double seconds);
/// "42%"
std::string percent(double share, int decimals = 0);

}  // namespace headrace::figures
