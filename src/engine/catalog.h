#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "headrace/error.h"

namespace headrace {

/// The splits and stores that clients know by number. Each lives while some Hold on it does.
class Catalog {
 public:
  using Hold = std::shared_ptr<const std::any>;

  explicit Catalog(uint64_t first_handle = 1) : next_handle_(first_handle) {}

  /// Returns the new handle and its first hold.
  template <class T>
  std::pair<uint64_t, Hold> add(std::shared_ptr<T> item) {
    const uint64_t handle = next_handle_++;
    const Hold hold(new std::any(std::move(item)), [this, handle](const std::any* held) {
      items_.erase(handle);
      delete held;
    });
    items_[handle] = hold;
    return {handle, hold};
  }

  [[nodiscard]] Hold hold(uint64_t handle) const {
    const auto found = items_.find(handle);
    if (found == items_.end()) {
      throw Error(ErrorKind::kEngine,
                  "this dataset or iterator no longer exists: every process that held it has "
                  "dropped it");
    }
    return found->second.lock();
  }

  template <class T>
  [[nodiscard]] static std::shared_ptr<T> item_of(const Hold& hold) {
    return std::any_cast<std::shared_ptr<T>>(*hold);
  }
  template <class T>
  [[nodiscard]] std::shared_ptr<T> get(uint64_t handle) const {
    return item_of<T>(hold(handle));
  }

 private:
  std::map<uint64_t, std::weak_ptr<const std::any>> items_;
  uint64_t next_handle_;
};

}  // namespace headrace
