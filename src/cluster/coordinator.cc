#include "cluster/coordinator.h"

#include <algorithm>

#include "engine/storage.h"

namespace headrace::cluster {

using What = protocol::Signal::What;

namespace {

/// Or the mail at a pass's end would grow with the square of its consumers.
void keep_few_consumers(Stats& stats, const ConsumerStats& own) {
  constexpr size_t kMostConsumers = 64;
  if (stats.consumers.size() <= kMostConsumers) return;
  const auto [fed, hungry] =
      std::ranges::minmax(stats.consumers, {}, &ConsumerStats::starved_share);
  stats.consumers.clear();
  for (const ConsumerStats& kept : {fed, hungry, own}) set_consumer(stats, kept);
}

}  // namespace

Coordinator::Coordinator(EventLoop& loop)
    : director_({fleet_, loop, io_}), registry_(director_, 1, protocol::kClusterHandle + 1) {}

Coordinator::~Coordinator() {
  // Crews and their units hold each other, and splits that the registry must still know.
  readers_.clear();
  accounts_.clear();
  registry_.drop_lasting_holds();
  director_.stop_all();
  std::ignore = advance(fleet_.now);
}

void Coordinator::add_node(NodeId node, NodeInfo info) {
  fleet_.nodes.resize(std::max(fleet_.size(), node + 1));
  fleet_.up.resize(fleet_.nodes.size());
  fleet_.by_name[info.name] = node;
  fleet_.nodes[node] = std::move(info);
  fleet_.up[node] = true;
  ++fleet_.changes;
}

void Coordinator::lose_node(NodeId node) {
  if (!fleet_.is_up(node)) return;
  fleet_.up[node] = false;
  ++fleet_.changes;
  fleet_.mail.erase(node);
  std::erase_if(entering_, [&](const auto& entry) { return entry.first.node == node; });
  for (auto at = readers_.end();
       (at = readers_.lower_bound({node, 0})) != readers_.end() && at->first.node == node;) {
    leave(at->first);
  }
  for (auto at = accounts_.end();
       (at = accounts_.lower_bound({node, 0})) != accounts_.end() && at->first.first == node;) {
    on(node, Gone{at->first.second});
  }
  for (const auto& [key, crew] : fleet_.crews_at_work) crew->lose(node);
  director_.warn_all("The cluster has lost " + fleet_.nodes[node].title() +
                     ". Its tasks run again elsewhere.");
}

void Coordinator::receive(NodeId node, std::string_view batch) {
  if (!fleet_.is_up(node)) return;
  for (ToCoordinator& message : messages_to_coordinator(batch)) {
    std::visit([&](auto& news) { on(node, std::move(news)); }, message);
  }
}

Fleet::Mail Coordinator::advance(sched::Time now) {
  fleet_.now = now;
  director_.advance();
  std::erase_if(fleet_.crews_at_work, [](const auto& entry) { return !entry.second->advance(); });
  return std::exchange(fleet_.mail, {});
}

protocol::Capacity Coordinator::capacity() const {
  protocol::Capacity capacity{.node_cores = 1, .node_budget = 1};
  for (NodeId id = 0; id < fleet_.size(); ++id) {
    if (!fleet_.is_up(id)) continue;
    const NodeInfo& node = fleet_.nodes[id];
    capacity.cores += node.cores;
    capacity.gpus += node.gpus;
    if (node.cores < capacity.node_cores) continue;
    capacity.node_cores = node.cores;
    capacity.node_budget = node.budget;
  }
  return capacity;
}

protocol::Answer Coordinator::answer(Registry::Account& account, protocol::Request& request) {
  if (std::optional<protocol::Answer> answer = registry_.answer(account, request)) return *answer;
  if (const auto* slice = std::get_if<protocol::SliceStore>(&request)) {
    const auto part = std::make_shared<Store>();
    part->blocks = rows_of(registry_.get<Store>(slice->store)->blocks, slice->first, slice->rows);
    return protocol::Sliced{registry_.add(account, part), std::ssize(part->blocks)};
  }
  if (const auto* query = std::get_if<protocol::QueryStore>(&request)) {
    return registry_.get<Store>(query->store)->describe();
  }
  if (std::holds_alternative<protocol::QueryCluster>(request)) return capacity();
  throw Error(ErrorKind::kEngine, "a cluster's store cannot be added to");
}

void Coordinator::on(NodeId node, Call call) {
  Registry::Account& account = accounts_[{node, call.client}];
  if (const auto* drop = std::get_if<protocol::Drop>(&call.request)) {
    account.holds.extract(drop->handle);
    return;
  }
  Answered answered{call.client};
  try {
    answered.answer = answer(account, call.request);
  } catch (const std::exception& error) {
    answered.answer = protocol::Problem::of(error);
  }
  fleet_.send(node, answered);
}

void Coordinator::on(NodeId node, const Offer& offer) {
  const auto unit = Unit::make(fleet_, offer.unit);
  const auto store = std::make_shared<Store>();
  for (const BlockSize& size : offer.blocks) {
    unit->parts.push_back({node, size});
    store->blocks.push_back(
        {std::make_shared<Hold>(unit, std::ssize(store->blocks)), 0, size.rows});
  }
  fleet_.send(node, Answered{offer.client, registry_.add(accounts_[{node, offer.client}], store)});
}

void Coordinator::on(NodeId node, const Enter& enter) {
  const protocol::OpenStream& request = enter.request;
  const ReaderId id{node, request.stream};
  try {
    Registry::Account& account = accounts_[{node, enter.client}];
    const auto split = registry_.split_to_read(account, request.split);
    split->check_ready(request.rank);
    if (const auto earlier = seats_.find({split.get(), request.rank}); earlier != seats_.end()) {
      fleet_.send(earlier->second.node, ToReader{earlier->second.number, Supersede{}});
      entering_[id] = enter;
      return;
    }
    auto store = request.store != 0 ? registry_.get<Store>(request.store) : nullptr;
    sched::Epochs::Entry entry =
        split->epochs().enter(request.rank, {request.batch_rows, request.prefetch});
    fleet_.send(node,
                ToReader{id.number, protocol::Opened{.origin = split->plan().segments.back().name,
                                                     .start = std::move(entry.start)}});
    director_.seat(entry, split, request.rank, id, std::move(store));
    split->unfinished[request.rank] = &account;
    readers_[id] = {split, entry.pipeline, request.rank};
    seats_[{split.get(), request.rank}] = id;
  } catch (const std::exception& error) {
    fleet_.send(node, ToReader{id.number, protocol::Ended{protocol::Problem::of(error)}});
  }
}

void Coordinator::leave(ReaderId id) {
  const auto entry = readers_.extract(id);
  const Reader& reader = entry.mapped();
  seats_.erase({reader.split.get(), reader.rank});
  director_.leave(reader.pipeline, reader.rank);
  for (const auto& [other, enter] : std::exchange(entering_, {})) on(other.node, enter);
}

void Coordinator::on(NodeId node, const Read& read) {
  const ReaderId id{node, read.reader};
  const auto found = readers_.find(id);
  if (found == readers_.end()) {
    if (read.what != What::kLeave) return;
    entering_.erase(id);
    return fleet_.send(node, ToReader{id.number, protocol::Closed{}});
  }
  const Reader& reader = found->second;
  director_.take(reader.pipeline, reader.rank, read.rows);
  if (read.consumer) director_.note(reader.pipeline, *read.consumer);
  if (read.what == What::kExplain) {
    fleet_.send(node,
                ToReader{id.number, protocol::Notice{"The next batch is still waiting for " +
                                                     director_.awaited(reader.pipeline) + "."}});
  } else if (read.what == What::kReport) {
    fleet_.send(node, ToReader{id.number, director_.stats(reader.pipeline)});
  } else if (read.what == What::kLeave) {
    Stats stats = *reader.split->contents().latest = director_.stats(reader.pipeline);
    if (read.consumer) keep_few_consumers(stats, *read.consumer);
    fleet_.send(node, ToReader{id.number, protocol::Closed{std::move(stats)}});
    leave(id);
  }
}

void Coordinator::on(NodeId node, const Gone& gone) {
  if (auto entry = accounts_.extract({node, gone.client})) Registry::close(entry.mapped());
}

void Coordinator::on(NodeId node, const Locate& locate) {
  const auto found = fleet_.units.find(locate.block.unit);
  if (found != fleet_.units.end()) found->second.lock()->locate(locate, node);
}

void Coordinator::on(NodeId node, Report report) {
  if (const auto crew = fleet_.crew_of_strand.find(report.strand);
      crew != fleet_.crew_of_strand.end()) {
    crew->second->hear(node, std::move(report));
  } else if (const auto* made = std::get_if<Made>(&report.news)) {
    // The strand has been closed meanwhile. The block may be one that the node had before.
    const auto unit = fleet_.units.find(made->block.unit);
    const auto known = unit != fleet_.units.end() ? unit->second.lock() : nullptr;
    if (!known || made->block.index >= std::ssize(known->parts) ||
        known->parts[made->block.index].node != node) {
      fleet_.send(node, Free{made->block});
    }
  }
}

}  // namespace headrace::cluster
