#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "engine/catalog.h"
#include "engine/protocol.h"
#include "engine/split.h"

namespace headrace {

/// Answers the calls about splits and handles, which are the same to an engine and to a cluster.
class Registry {
 public:
  /// What one client has. It stays at one address.
  struct Account {
    std::multimap<uint64_t, Catalog::Hold> holds;
    std::map<uint64_t, std::weak_ptr<Split>> splits_read;
  };

  Registry(sched::Pipelines& pipelines, int cores, uint64_t first_handle = 1)
      : pipelines_(pipelines), cores_(cores), catalog_(first_handle) {}

  /// Returns nothing for a call of another kind. Throws Error.
  std::optional<protocol::Answer> answer(Account& account, protocol::Request& request);
  template <class T>
  protocol::Held add(Account& account, std::shared_ptr<T> item) {
    return {account.holds.insert(catalog_.add(std::move(item)))->first};
  }
  template <class T>
  [[nodiscard]] std::shared_ptr<T> get(uint64_t handle) const {
    return catalog_.get<T>(handle);
  }
  /// Finds a split that the client is about to read. Throws Error.
  std::shared_ptr<Split> split_to_read(Account& account, uint64_t handle) const;
  /// For a client that has gone, and has left its epochs.
  static void close(Account& account);
  void drop_lasting_holds() { held_for_ever_.clear(); }

 private:
  std::shared_ptr<Split> make_split(protocol::CreateSplit request);
  std::shared_ptr<Split> copy_split(protocol::CopySplit request);
  /// Returns the handle of the split that the rank is to read from now on.
  uint64_t restore(protocol::Restore request);

  sched::Pipelines& pipelines_;
  int cores_;
  Catalog catalog_;
  std::set<Catalog::Hold> held_for_ever_;
};

}  // namespace headrace
