#include "api/state.h"

#include <charconv>
#include <span>
#include <vector>

#include "api/plan.h"
#include "position/details.h"

namespace headrace::data::detail {
namespace {

constexpr std::string_view kMark = "headrace-state";
constexpr int64_t kStateVersion = 1;

Error damaged() {
  return {ErrorKind::kInvalid, "this is no state from state_dict(), or it is damaged"};
}

void put_position(const Position& position, std::vector<int64_t>& numbers) {
  const std::vector<int64_t> details = details_of(position);
  numbers.insert(numbers.end(),
                 {position.outset.epoch.number, static_cast<int64_t>(position.outset.epoch.luck),
                  position.finished ? 1 : 0, position.received, std::ssize(details)});
  numbers.insert(numbers.end(), details.begin(), details.end());
}

std::span<const int64_t> take_numbers(std::span<const int64_t>& numbers, int64_t count) {
  if (count < 0 || count > std::ssize(numbers)) throw damaged();
  return std::exchange(numbers, numbers.subspan(count)).first(count);
}

Position take_position(std::span<const int64_t>& numbers, const Dealing& dealing, int32_t rank) {
  const auto head = take_numbers(numbers, 5);
  const Outset outset{{head[0], static_cast<uint64_t>(head[1])}};
  return with_details({outset, dealing, rank, head[2] != 0, head[3]},
                      take_numbers(numbers, head[4]));
}

std::vector<int64_t> numbers_in(std::string_view text) {
  std::vector<int64_t> numbers;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const auto [next, problem] = std::from_chars(at + 1, end, numbers.emplace_back());
    if (*at != ' ' || problem != std::errc()) throw damaged();
    at = next;
  }
  return numbers;
}

}  // namespace

std::string State::text(uint64_t fingerprint) const {
  const Dealing& dealing = position.dealing;
  std::vector<int64_t> numbers{
      kStateVersion,         static_cast<int64_t>(fingerprint),       dealing.consumers,
      dealing.equal ? 1 : 0, static_cast<int64_t>(dealing.remainder), dealing.round_rows,
      position.rank};
  put_position(position, numbers);
  if (before) put_position(*before, numbers);
  std::string line(kMark);
  for (const int64_t number : numbers) (line += ' ') += std::to_string(number);
  return line + " " + std::to_string(static_cast<int64_t>(stable_digest(line)));
}

State State::parse(std::string_view text, uint64_t fingerprint) {
  text = text.substr(0, text.find_last_not_of("\r\n ") + 1);
  if (!text.starts_with(kMark)) throw damaged();
  const std::string_view rest = text.substr(kMark.size());
  const std::vector<int64_t> version = numbers_in(rest.substr(0, rest.find(' ', 1)));
  if (!version.empty() && version.front() > kStateVersion) {
    throw Error(ErrorKind::kInvalid, "this state has format version " +
                                         std::to_string(version.front()) + ": upgrade Headrace");
  }
  const std::vector<int64_t> all = numbers_in(rest);
  if (all.empty() ||
      static_cast<uint64_t>(all.back()) != stable_digest(text.substr(0, text.rfind(' ')))) {
    throw damaged();
  }
  std::span<const int64_t> numbers(all.data(), all.size() - 1);
  const auto head = take_numbers(numbers, 7);
  if (static_cast<uint64_t>(head[1]) != fingerprint) {
    throw Error(ErrorKind::kInvalid,
                "cannot resume from this state: the dataset has other files, steps, seeds or "
                "blocks than the one that it was saved from");
  }
  const Dealing dealing{static_cast<int32_t>(head[2]), head[3] != 0,
                        static_cast<headrace::Remainder>(head[4]), head[5]};
  const auto rank = static_cast<int32_t>(head[6]);
  State state{take_position(numbers, dealing, rank)};
  if (!numbers.empty()) state.before = take_position(numbers, dealing, rank);
  return state;
}

}  // namespace headrace::data::detail
