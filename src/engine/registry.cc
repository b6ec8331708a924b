#include "engine/registry.h"

namespace headrace {

std::shared_ptr<Split> Registry::make_split(protocol::CreateSplit request) {
  Split::Contents contents;
  const auto& input = request.plan.origin.input;
  if (const auto* stored = std::get_if<StoredInput>(&input)) {
    contents.inputs.push_back(catalog_.hold(stored->store));
  } else if (const auto* derived = std::get_if<DerivedInput>(&input)) {
    for (const uint64_t split : derived->splits) contents.inputs.push_back(catalog_.hold(split));
  }
  contents.plan = std::make_shared<PhysicalPlan>(std::move(request.plan));
  if (request.spread) contents.spread = std::make_shared<Spread>(std::move(*request.spread));
  return std::make_shared<Split>(pipelines_, cores_, std::move(contents), request.dealing,
                                 std::move(request.outset));
}

std::shared_ptr<Split> Registry::copy_split(protocol::CopySplit request) {
  Split::Contents contents = catalog_.get<Split>(request.split)->contents();
  contents.latest = std::make_shared<Stats>();
  PhysicalPlan plan = *contents.plan;
  if (request.row_limit) tighten(plan.segments.back().row_limit, *request.row_limit);
  if (request.order && (request.order->lane < 0 || request.order->lane >= request.order->lanes)) {
    throw Error(ErrorKind::kInvalid, "no such lane");
  }
  plan.origin.order = request.order;
  contents.plan = std::make_shared<PhysicalPlan>(std::move(plan));
  if (contents.spread) contents.spread = std::make_shared<Spread>(Spread{contents.spread->layout});
  auto copy = std::make_shared<Split>(pipelines_, cores_, std::move(contents), Dealing{},
                                      Outset{request.epoch});
  copy->restore({.outset = {request.epoch}, .place = std::move(request.from)});
  return copy;
}

uint64_t Registry::restore(protocol::Restore request) {
  const auto split = catalog_.get<Split>(request.split);
  const int32_t rank = request.position.rank;
  const auto last = split->successor.hold ? catalog_.get<Split>(split->successor.handle) : nullptr;
  if (last && last->accepts(request.position)) {
    last->restore(std::move(request.position));
  } else {
    const auto next = std::make_shared<Split>(pipelines_, cores_, split->contents(),
                                              split->dealing(), request.position.outset);
    next->restore(std::move(request.position));
    std::tie(split->successor.handle, split->successor.hold) = catalog_.add(next);
    if (last) last->epochs().lose(rank);
  }
  split->epochs().lose(rank);
  return split->successor.handle;
}

std::optional<protocol::Answer> Registry::answer(Account& account, protocol::Request& request) {
  using Answer = std::optional<protocol::Answer>;
  return std::visit(
      protocol::Overloaded{
          [&](protocol::CreateSplit& create) -> Answer {
            return add(account, make_split(std::move(create)));
          },
          [&](protocol::CopySplit& copy) -> Answer {
            return add(account, copy_split(std::move(copy)));
          },
          [&](protocol::Restore& asked) -> Answer {
            const uint64_t handle = restore(std::move(asked));
            account.holds.emplace(handle, catalog_.hold(handle));
            return protocol::Held{handle};
          },
          [&](protocol::QueryStart& query) -> Answer {
            return catalog_.get<Split>(query.split)->next_start(query.rank);
          },
          [&](protocol::QueryPlan& query) -> Answer {
            return catalog_.get<Split>(query.split)->plan();
          },
          [&](protocol::HoldStats& asked) -> Answer {
            return add(account, catalog_.get<Split>(asked.split)->contents().latest);
          },
          [&](protocol::QueryStats& query) -> Answer { return *catalog_.get<Stats>(query.handle); },
          [&](protocol::Hold& hold) -> Answer {
            if (hold.for_ever) {
              held_for_ever_.insert(catalog_.hold(hold.handle));
            } else {
              account.holds.emplace(hold.handle, catalog_.hold(hold.handle));
            }
            return protocol::Held{hold.handle};
          },
          [](auto&) -> Answer { return std::nullopt; }},
      request);
}

std::shared_ptr<Split> Registry::split_to_read(Account& account, uint64_t handle) const {
  auto split = catalog_.get<Split>(handle);
  std::erase_if(account.splits_read, [](const auto& read) { return read.second.expired(); });
  account.splits_read[handle] = split;
  return split;
}

void Registry::close(Account& account) {
  for (const auto& [handle, read] : std::exchange(account.splits_read, {})) {
    if (const auto split = read.lock()) split->forget(&account);
  }
  account.holds.clear();
}

}  // namespace headrace
