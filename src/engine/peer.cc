#include "engine/peer.h"

#include <sys/socket.h>

#include <array>

namespace headrace {

Peer::Peer(EventLoop& loop, Fd socket, const protocol::Welcome& welcome, const Fd& arena,
           EventLoop::Callback on_ready)
    : link_(loop, std::move(socket), std::move(on_ready)) {
  link_.channel().mark_lost_descriptor();
  std::vector<Fd> descriptors;
  descriptors.push_back(arena.duplicate());
  send(welcome, std::move(descriptors));
}

bool Peer::receive(const Handler& handler) {
  if (turned_away_) return false;
  Channel& channel = link_.channel();
  try {
    // One read for each turn of the loop, so that no peer can keep the others waiting.
    for (auto frame = channel.try_receive(); frame; frame = channel.pop()) {
      auto request = wire::decode<protocol::Request>(frame->bytes);
      if (const auto* unpin = std::get_if<protocol::Unpin>(&request)) {
        pins_.erase(unpin->pin);
      } else {
        handler(request, frame->descriptors);
      }
    }
  } catch (const std::exception&) {
    return false;
  }
  return !channel.ended();
}

bool Peer::turn_away() {
  turned_away_ = true;
  const int socket = link_.channel().socket().get();
  ::shutdown(socket, SHUT_WR);
  std::array<char, kPageBytes> ignored{};
  const ssize_t got = ::recv(socket, ignored.data(), ignored.size(), MSG_DONTWAIT);
  return got == 0 || (got < 0 && errno != EAGAIN);
}

std::vector<Placed> Peer::all_pinned() const {
  std::vector<Placed> blocks;
  blocks.reserve(pins_.size());
  for (const auto& [pin, placed] : pins_) blocks.push_back(placed);
  return blocks;
}

protocol::Location Peer::lend(Placed placed, std::vector<Fd>& descriptors) {
  if (placed.region) descriptors.push_back(placed.region->file().duplicate());
  const protocol::Location location{
      .pin = next_pin_++,
      .on_disk = placed.region != nullptr,
      .offset = placed.region ? placed.region->range().offset : placed.extent->range().offset,
      .size = placed.size,
      .first = placed.first,
      .rows = placed.rows};
  pins_.emplace(location.pin, std::move(placed));
  return location;
}

}  // namespace headrace
