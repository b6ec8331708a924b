#include "engine/session.h"

#include <arrow/table.h>

#include "block/ipc.h"
#include "os/interrupt.h"
#include "os/socket.h"
#include "os/wire.h"

namespace headrace {

Error engine_stopped() {
  return {ErrorKind::kEngine,
          "the connection to the engine has ended: the job was shut down, its driver has exited or "
          "run out of descriptors, or this iteration began before a fork"};
}

std::shared_ptr<Session> Session::connect(const std::string& address) {
  Fd socket = connect_to(address);
  if (!socket) {
    throw Error(ErrorKind::kEngine,
                "the job that this dataset or iterator belongs to has ended, or runs as another "
                "user or on another machine");
  }
  return std::make_shared<Session>(std::move(socket));
}

Session::Session(Fd socket) : channel_(std::move(socket)) {
  const std::optional<Frame> frame = channel_.receive();
  if (!frame) throw engine_stopped();
  if (wire::decode<uint32_t>(frame->bytes.substr(0, sizeof(uint32_t))) != protocol::kVersion) {
    throw Error(ErrorKind::kEngine, "the job's driver runs another version of Headrace");
  }
  welcome_ = wire::decode<protocol::Welcome>(frame->bytes);
  arena_ = Arena::map(welcome_.address, frame->descriptors.at(0));
  parking_ = Parking::of(welcome_.address);
}

void Session::send(const protocol::Request& request, std::vector<Fd> descriptors) {
  if (!channel_.socket()) return;  // in a forked child, the mutex may be locked for ever
  const std::string bytes = wire::encode(request);
  const std::scoped_lock lock(send_mutex_);
  unpin_waiting_ = false;
  channel_.send(bytes, std::move(descriptors));
}

void Session::unpin(const protocol::Location& location) {
  constexpr int64_t kLargestDelayed = 8 << 20;
  if (!channel_.socket()) return;
  const std::scoped_lock lock(send_mutex_);
  channel_.queue(wire::encode(protocol::Request{protocol::Unpin{location.pin}}));
  unpin_waiting_ = busy_ > 0 && !unpin_waiting_ && location.size <= kLargestDelayed;
  if (!unpin_waiting_) channel_.flush();
}

int Session::keep_pins_for_child() {
  auto [childs, engines] = socket_pair();
  std::vector<Fd> descriptors;
  descriptors.push_back(std::move(engines));
  send(protocol::Forking{}, std::move(descriptors));
  return childs.release();
}

Session::Busy::Busy(Session& session) : session_(session) {
  if (!session_.channel_.socket()) return;
  const std::scoped_lock lock(session_.send_mutex_);
  ++session_.busy_;
}

Session::Busy::~Busy() {
  if (!session_.channel_.socket()) return;
  const std::scoped_lock lock(session_.send_mutex_);
  --session_.busy_;
  session_.unpin_waiting_ = false;
  session_.channel_.flush();
}

protocol::Answer Session::exchange(const protocol::Request& request, std::vector<Fd>* descriptors) {
  if (!channel_.socket()) throw engine_stopped();
  const std::scoped_lock lock(call_mutex_);
  send(request);
  Frame frame;
  // Only a call that goes to a cluster's coordinator can take long, and so be interrupted.
  std::chrono::milliseconds waited{};
  for (++unanswered_; unanswered_ > 0;) {
    if (std::optional<Frame> next = channel_.receive(kInterruptInterval)) {
      frame = std::move(*next);
      --unanswered_;
      continue;
    }
    if (channel_.ended()) throw engine_stopped();
    throw_if_interrupted();
    report_wait("the job's coordinator", waited += kInterruptInterval);
  }
  auto answer = wire::decode<protocol::Answer>(frame.bytes);
  if (const auto* problem = std::get_if<protocol::Problem>(&answer)) throw problem->error();
  if (descriptors != nullptr) *descriptors = std::move(frame.descriptors);
  return answer;
}

std::shared_ptr<const void> Session::pin(const protocol::Location& location) {
  return {&welcome_, [session = shared_from_this(), location](const void* /*unused*/) {
            session->unpin(location);
          }};
}

Table Session::load(const protocol::Location& location, const std::vector<Fd>& descriptors,
                    std::shared_ptr<const void> pin) {
  Table table;
  if (location.on_disk) {
    table = read_block(descriptors.at(0), location.offset, location.size);
    // An engine that stops frees its spill files, and what was read may then be zeros.
    if (channel_.socket().hung_up()) throw engine_stopped();
  } else if (Table parked = parking_ ? parking_->find(location.offset) : nullptr) {
    table = std::move(parked);
  } else {
    table = decode_block(arena_->at({location.offset, location.size}), std::move(pin));
  }
  return Rows{table, location.first, location.rows}.slice();
}

void Session::write(const EncodedBlock& block, const protocol::Location& location,
                    const std::vector<Fd>& descriptors) {
  if (location.on_disk) {
    try {
      block.write_to(descriptors.at(0), location.offset);
    } catch (const Error& error) {
      throw Error(error.kind(), std::string(error.what()) + ", in " + welcome().spill_folder +
                                    ". init(object_spilling_directory=) chooses another folder");
    }
  } else {
    block.copy_to(arena().for_writing({location.offset, location.size}));
  }
}

Handle::~Handle() {
  try {
    session_->send(protocol::Drop{id_});
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): the session's end drops it too
  }
}

}  // namespace headrace
