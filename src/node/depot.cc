#include "node/depot.h"

#include "os/wire.h"

namespace headrace::cluster {
namespace {

/// A parcel is copied three times on its way, and only whole.
constexpr int64_t kParcelBytes = 16 << 20;
/// The coordinator numbers units from 1, and each node from its own multiple of this.
constexpr uint64_t kUnitsPerNode = uint64_t{1} << 44U;

Placed rows_in(Placed block, const Ref& ref) {
  block.first += ref.first;
  block.rows = ref.rows;
  return block;
}

}  // namespace

bool Depot::keep(BlockId id, const Placed& block, bool is_stored) {
  const auto charge = std::make_shared<Store>();
  if (!(is_stored ? storage_.keep(*charge, block) : storage_.carry(*charge, block.size)))
    return false;
  blocks_[id] = {block, charge};
  return true;
}

void Depot::keep_on_disk(BlockId id, const Placed& block,
                         std::function<void(sched::Failure)> done) {
  const Placed copy = storage_.allocate(block.size, block.rows, /*on_disk=*/true);
  const uint64_t loan = next_number_++;
  loans_[loan] = {block, copy};
  disk_.submit([this, id, loan, from = spot_of(block, false), to = spot_of(copy, true),
                done = std::move(done)] {
    sched::Failure failure;
    try {
      to.write(from.memory);
    } catch (const Error& error) {
      failure = std::make_shared<Error>(
          error.kind(), std::string(error.what()) + ", in " + storage_.spill_folder());
    }
    loop_.post([this, id, loan, failure, done] {
      if (!failure) blocks_[id] = {loans_.at(loan).back()};
      end_loan(loan);
      done(failure);
    });
  });
}

uint64_t Depot::keep_all(const std::shared_ptr<const Store>& store) {
  const uint64_t unit = ((self_ + 1) * kUnitsPerNode) + next_number_++;
  for (int64_t index = 0; const Placed& block : store->blocks)
    blocks_[{unit, index++}] = {block, store};
  return unit;
}

Spot Depot::spot_of(const Placed& block, bool for_writing) {
  if (block.region) return {{}, &block.region->file(), block.region->range().offset, block.size};
  const Range range{block.extent->range().offset, block.size};
  return {for_writing ? storage_.arena().for_writing(range) : storage_.arena().at(range), nullptr,
          range.offset, range.size};
}

std::shared_ptr<const Depot::Want> Depot::obtain(std::vector<Ref> refs) {
  const auto want = std::make_shared<Want>(
      Want{.rows = std::vector<Placed>(refs.size()), .missing = refs.size()});
  want->refs = std::move(refs);
  for (size_t index = 0; index < want->refs.size(); ++index) seek({want, index, want->refs[index]});
  return want;
}

void Depot::seek(Item item) {
  const auto want = item.want.lock();
  if (!want) return;
  want->refs[item.index] = item.ref;
  if (const auto kept = blocks_.find(item.ref.block); kept != blocks_.end()) {
    want->rows[item.index] = rows_in(kept->second.block, item.ref);
    --want->missing;
  } else if (item.ref.node == self_ || item.ref.node == kNowhere) {
    ask_coordinator(std::move(item), /*is_missing=*/true);
  } else {
    to_fetch_[item.ref.node].push_back(std::move(item));
  }
}

void Depot::ask_coordinator(Item item, bool is_missing) {
  if (item.want.expired()) return;
  outbox_.send(Locate{item.ref.block, item.ref.node, is_missing});
  sought_.emplace(item.ref.block, std::move(item));
  if (sought_.size() < 2 * sought_after_sweep_) return;
  // It does not answer about a block that nobody is meant to want any more.
  std::erase_if(sought_, [](const auto& entry) { return entry.second.want.expired(); });
  sought_after_sweep_ = sought_.size();
}

void Depot::located(const Located& answer) {
  std::vector<Item> items;
  while (auto entry = sought_.extract(answer.block)) items.push_back(std::move(entry.mapped()));
  for (Item& item : items) {
    item.ref.node = answer.node;
    if (!answer.problem) {
      seek(std::move(item));
    } else if (const auto want = item.want.lock()) {
      want->problem = answer.problem;
    }
  }
}

void Depot::send_errands() {
  for (auto& [node, items] : std::exchange(to_fetch_, {})) {
    for (auto item = items.begin(); item != items.end();) {
      const uint64_t ticket = next_number_++;
      std::vector<Ref> refs;
      for (int64_t bytes = 0; item != items.end() && bytes < kParcelBytes; ++item) {
        bytes += refs.emplace_back(item->ref).bytes;
        errands_[ticket].push_back(std::move(*item));
      }
      outbox_.errands.put([&, to = node](std::vector<Errand>& all) {
        all.push_back({ticket, to, wire::encode(refs)});
      });
    }
  }
}

std::pair<uint64_t, std::vector<std::optional<Excerpt>>> Depot::lend(const std::vector<Ref>& refs) {
  const uint64_t loan = next_number_++;
  std::vector<std::optional<Excerpt>> excerpts(refs.size());
  for (size_t index = 0; index < refs.size(); ++index) {
    const auto kept = blocks_.find(refs[index].block);
    if (kept == blocks_.end()) continue;
    const Placed& rows = loans_[loan].emplace_back(rows_in(kept->second.block, refs[index]));
    excerpts[index] = {spot_of(rows, false), rows.first, rows.rows};
  }
  return {loan, std::move(excerpts)};
}

std::vector<Spot> Depot::make_room(uint64_t ticket, const std::vector<int64_t>& sizes) {
  std::vector<Spot> spots(sizes.size());
  for (size_t index = 0; index < sizes.size(); ++index) {
    Item& item = errands_.at(ticket).at(index);
    if (sizes[index] > 0)
      spots[index] =
          spot_of(item.room.emplace(storage_.receive(sizes[index], item.ref.rows)), true);
  }
  return spots;
}

void Depot::end_errand(uint64_t ticket, bool was_answered,
                       const std::optional<protocol::Problem>& problem) {
  const auto errand = errands_.extract(ticket);
  for (Item& item : errand.mapped()) {
    const auto want = item.want.lock();
    if (!want) continue;
    if (problem) {
      want->problem = problem;
    } else if (item.room) {
      want->rows[item.index] = std::move(*item.room);
      --want->missing;
    } else {
      ask_coordinator(std::move(item), was_answered);
    }
  }
}

}  // namespace headrace::cluster
