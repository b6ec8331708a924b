#include "engine/server.h"

#include "os/socket.h"

namespace headrace {
namespace {

bool concerns_cluster(const protocol::Request& request) {
  return std::visit(
      []<class Request>(const Request& asked) {
        if constexpr (std::is_same_v<Request, protocol::CreateSplit>) {
          return asked.spread.has_value();
        } else if constexpr (requires { asked.split; }) {
          return (asked.split & protocol::kClusterHandle) != 0;
        } else if constexpr (requires { asked.handle; }) {
          return (asked.handle & protocol::kClusterHandle) != 0;
        } else if constexpr (requires { asked.store; }) {
          return (asked.store & protocol::kClusterHandle) != 0;
        } else {
          return std::is_same_v<Request, protocol::QueryCluster>;
        }
      },
      request);
}

}  // namespace

Server::Server(EventLoop& loop, Storage& storage, Executor& executor,
               const protocol::Welcome& welcome, Uplink* uplink, Timeline* timeline,
               const std::string& alias)
    : loop_(loop),
      storage_(storage),
      executor_(executor),
      welcome_(welcome),
      uplink_(uplink),
      timeline_(timeline),
      registry_(executor.pipelines(), welcome.cores),
      listener_(listen_at(welcome.address)),
      reserve_(storage.file().duplicate()),
      watch_(loop, listener_.get(), [this] { accept(listener_); }) {
  if (alias.empty()) return;
  alias_listener_ = listen_at(alias);
  alias_watch_.emplace(loop, alias_listener_.get(), [this] { accept(alias_listener_); });
}

Server::~Server() { release_all_but_pins(); }

void Server::release_all_but_pins() {
  for (auto& [id, client] : clients_) release(client);
  registry_.drop_lasting_holds();
}

void Server::release(Client& client) {
  for (const auto& [stream, outlet] : client.outlets) leave(*outlet);
  client.outlets.clear();
  Registry::close(client.account);
  if (uplink_ != nullptr) uplink_->forget(*client.peer);
}

void Server::leave(Outlet& outlet) {
  outlet.record(executor_.leave(outlet));
  if (uplink_ != nullptr) uplink_->leave(outlet);
}

void Server::bequeath(const Client& client, Fd child) {
  const uint64_t id = next_id_++;
  auto watch = std::make_unique<EventLoop::Watch>(loop_, child.get(),
                                                  [this, id] { inheritances_.erase(id); });
  inheritances_[id] = {client.peer->all_pinned(), std::move(child), std::move(watch)};
}

void Server::accept(const Fd& listener) {
  Fd socket;
  try {
    socket = accept_own_user(listener);
  } catch (const Error&) {
    reserve_.reset();
    try {
      accept_own_user(listener);
      reserve_ = storage_.file().duplicate();
    } catch (const Error&) {  // NOLINT(*-empty-catch): another thread took it; try at the next turn
    }
  }
  if (!socket) return;
  const uint64_t id = next_id_++;
  try {
    auto peer = std::make_unique<Peer>(loop_, std::move(socket), welcome_, storage_.file(),
                                       [this, id] { on_readable(id); });
    clients_[id].peer = std::move(peer);
  } catch (const Error&) {  // NOLINT(*-empty-catch): the client sees its socket close
  }
}

void Server::on_readable(uint64_t id) {
  Client& client = clients_.at(id);
  if (client.peer->receive([&](auto& request, auto& files) { handle(client, request, files); })) {
    return;
  }
  release(client);
  // A client whose request could not be read is alive, and may still be viewing its batches.
  if (client.peer->turn_away()) clients_.erase(id);
}

void Server::handle(Client& client, protocol::Request& request, std::vector<Fd>& descriptors) {
  if (const auto* open = std::get_if<protocol::OpenStream>(&request)) {
    // If its socket was lost, the stream sees it close, and the client keeps all else that it
    // holds.
    if (descriptors.at(0)) open_stream(client, *open, std::move(descriptors[0]));
  } else if (const auto* sent = std::get_if<protocol::Signal>(&request)) {
    signal(client, *sent);
  } else if (std::holds_alternative<protocol::Forking>(request)) {
    bequeath(client, std::move(descriptors.at(0)));
  } else if (const auto* drop = std::get_if<protocol::Drop>(&request)) {
    if (!pass_up(client, request)) client.account.holds.extract(drop->handle);
  } else {
    std::vector<Fd> files;
    protocol::Answer answer;
    try {
      if (pass_up(client, request)) return;
      answer = call(client, request, files);
    } catch (const std::exception& error) {
      answer = protocol::Problem::of(error);
    }
    client.peer->send(answer, std::move(files));
  }
}

bool Server::pass_up(Client& client, protocol::Request& request) {
  if (uplink_ == nullptr) return false;
  if (const auto* share = std::get_if<protocol::ShareStore>(&request)) {
    uplink_->share(*client.peer, share->store != 0 ? registry_.get<Store>(share->store)
                                                   : std::make_shared<Store>());
    return true;
  }
  if (!concerns_cluster(request)) return false;
  uplink_->forward(*client.peer, std::move(request));
  return true;
}

void Server::open_stream(Client& client, const protocol::OpenStream& request, Fd socket) {
  const auto on_hang_up = [this, &client, stream = request.stream] {
    leave(*client.outlets.at(stream));
    client.outlets.erase(stream);
  };
  auto made = std::make_unique<Outlet>(loop_, std::move(socket), *client.peer, request.rank,
                                       request.is_inner ? nullptr : timeline_, on_hang_up);
  const auto [entry, is_new] = client.outlets.try_emplace(request.stream, std::move(made));
  if (!is_new) throw Error(ErrorKind::kEngine, "a stream was opened twice");
  try {
    if (uplink_ != nullptr && concerns_cluster(request)) {
      uplink_->enter(*client.peer, *entry->second, request);
      return;
    }
    const auto split = registry_.split_to_read(client.account, request.split);
    executor_.enter(split, request.rank, {request.batch_rows, request.prefetch}, *entry->second);
    split->unfinished[request.rank] = &client.account;
  } catch (const std::exception& error) {
    entry->second->send(protocol::Ended{protocol::Problem::of(error)});
  }
}

void Server::signal(Client& client, const protocol::Signal& signal) {
  const auto found = client.outlets.find(signal.stream);
  if (found == client.outlets.end()) return;
  Outlet& outlet = *found->second;
  if (uplink_ != nullptr && uplink_->signal(outlet, signal.what)) return;
  switch (signal.what) {
    case protocol::Signal::What::kTook:
      executor_.took(outlet);
      break;
    case protocol::Signal::What::kExplain:
      executor_.explain(outlet);
      break;
    case protocol::Signal::What::kLeave:
      outlet.close(executor_.leave(outlet));
      break;
    case protocol::Signal::What::kReport:
      break;
  }
}

Stats Server::stats_so_far(Client& client, uint64_t stream) {
  const auto found = client.outlets.find(stream);
  if (found == client.outlets.end()) return {};
  std::optional<Stats> theirs = uplink_ != nullptr ? uplink_->stats(*found->second) : std::nullopt;
  return theirs ? std::move(*theirs) : executor_.stats(*found->second);
}

protocol::Answer Server::call(Client& client, protocol::Request& request,
                              std::vector<Fd>& descriptors) {
  using protocol::Answer;
  if (std::optional<Answer> answer = registry_.answer(client.account, request)) return *answer;
  const auto add = [&](std::shared_ptr<Store> store) {
    return registry_.add(client.account, std::move(store));
  };
  return std::visit(
      protocol::Overloaded{
          [&](protocol::SliceStore& slice) -> Answer {
            const auto part = slice_of(registry_.get<Store>(slice.store), slice.first, slice.rows);
            return protocol::Sliced{add(part), std::ssize(part->blocks)};
          },
          [&](protocol::Shelve& shelve) -> Answer {
            return client.peer->lend(storage_.shelve(shelve.size, shelve.rows), descriptors);
          },
          [&](protocol::CreateStore&) -> Answer { return add(std::make_shared<Store>()); },
          [&](protocol::Keep& keep) -> Answer {
            return protocol::Kept{
                storage_.keep(*registry_.get<Store>(keep.store), client.peer->pinned(keep.pin))};
          },
          [&](protocol::Append& append) -> Answer {
            using Where = protocol::Append::Where;
            Store& store = *registry_.get<Store>(append.store);
            const bool on_disk = append.where == Where::kCache
                                     ? !storage_.charge(store, append.size)
                                     : append.where == Where::kDisk;
            store.blocks.push_back(storage_.allocate(append.size, append.rows, on_disk));
            return client.peer->lend(store.blocks.back(), descriptors);
          },
          [&](protocol::QueryPass& query) -> Answer { return stats_so_far(client, query.stream); },
          [&](protocol::QueryMemory&) -> Answer { return storage_.stats(); },
          [](auto&) -> Answer { throw Error(ErrorKind::kEngine, "only a worker may report"); }},
      request);
}

}  // namespace headrace
