#include "node/member.h"

#include <algorithm>

namespace headrace::cluster {

uint64_t Member::number_of(Peer& client) {
  const auto [entry, is_new] = numbers_.try_emplace(&client, next_number_);
  if (is_new) clients_[next_number_++] = &client;
  return entry->second;
}

void Member::forward(Peer& client, protocol::Request request) {
  outbox_.send(Call{number_of(client), std::move(request)});
}

void Member::share(Peer& client, std::shared_ptr<const Store> store) {
  Offer offer{number_of(client), depot_.keep_all(store)};
  for (const Placed& block : store->blocks) offer.blocks.push_back({block.rows, block.size});
  outbox_.send(offer);
}

void Member::enter(Peer& client, Outlet& outlet, const protocol::OpenStream& request) {
  outlet.allocate_cell(storage_);
  Enter enter{number_of(client), request};
  const uint64_t number = enter.request.stream = numbers_[&outlet] = next_number_++;
  readers_.try_emplace(number, number, outlet, depot_, outbox_);
  outbox_.send(enter);
}

bool Member::signal(Outlet& outlet, protocol::Signal::What what) {
  const auto found = numbers_.find(&outlet);
  if (found != numbers_.end()) readers_.at(found->second).signal(what);
  return found != numbers_.end();
}

std::optional<Stats> Member::stats(Outlet& outlet) {
  const auto found = numbers_.find(&outlet);
  if (found == numbers_.end()) return std::nullopt;
  return readers_.at(found->second).stats();
}

void Member::leave(Outlet& outlet) {
  if (const auto entry = numbers_.extract(&outlet))
    readers_.extract(entry.mapped()).mapped().leave();
}

void Member::forget(const Peer& client) {
  const auto entry = numbers_.extract(&client);
  if (!entry) return;
  clients_.erase(entry.mapped());
  outbox_.send(Gone{entry.mapped()});
}

bool Member::advance() {
  bool has_news = false;
  for (auto& [id, strand] : strands_) has_news |= strand.advance();
  const bool is_busy = !strands_.empty() && std::ranges::all_of(strands_, [](const auto& entry) {
    return entry.second.has_plenty();
  });
  for (auto& [number, reader] : readers_) reader.advance(is_busy);
  depot_.send_errands();
  return has_news;
}

void Member::receive(std::string_view batch) {
  for (ToNode& message : messages_to_node(batch)) {
    std::visit([this](auto& news) { on(std::move(news)); }, message);
  }
}

void Member::on(const Answered& answered) {
  const auto client = clients_.find(answered.client);
  if (client != clients_.end()) client->second->send(answered.answer);
}

void Member::on(ToReader message) {
  const auto reader = readers_.find(message.reader);
  if (reader != readers_.end()) reader->second.hear(std::move(message));
}

void Member::on(ToStrand message) {
  const uint64_t id = message.strand;
  std::visit(protocol::Overloaded{[&](OpenStrand& open) {
                                    strands_.try_emplace(
                                        id, Strand::Means{executor_, storage_, depot_, outbox_}, id,
                                        std::move(open));
                                  },
                                  [&](RunUnit& run) { strands_.at(id).run(std::move(run)); },
                                  [&](Credit& credit) { strands_.at(id).set_credit(credit.bytes); },
                                  [&](CloseStrand& /*close*/) { strands_.erase(id); }},
             message.order);
}

}  // namespace headrace::cluster
