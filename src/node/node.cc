#include "node/node.h"

#include <future>

#include "engine/session.h"
#include "node/member.h"
#include "os/wire.h"

namespace headrace::cluster {

Node::Node(NodeId self, EngineOptions options, Launcher* launcher) {
  options.membership.make_uplink = [&](EventLoop& loop, Storage& storage, Executor& executor) {
    auto member = std::make_unique<Member>(loop, storage, executor, outbox_, self);
    loop_ = &loop;
    member_ = member.get();
    return member;
  };
  // Whoever waits for mail then learns that none will come.
  options.membership.on_stop = [this] {
    outbox_.mail.close();
    outbox_.errands.close();
  };
  engine_ = std::make_unique<Engine>(options, launcher);
}

void Node::stop() {
  const std::scoped_lock lock(mutex_);
  loop_ = nullptr;
  engine_->stop();
}

template <class Call>
auto Node::on_engine(Call call) {
  if (loop_ == nullptr) throw engine_stopped();
  const auto task = std::make_shared<std::packaged_task<decltype(call())()>>(std::move(call));
  auto result = task->get_future();
  loop_->post([task] { (*task)(); });
  while (result.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    if (outbox_.mail.is_closed()) throw engine_stopped();
  }
  return result.get();
}

void Node::give(std::string batch) {
  const std::shared_lock lock(mutex_);
  if (loop_ != nullptr) loop_->post([this, batch = std::move(batch)] { member_->receive(batch); });
}

std::shared_ptr<arrow::Buffer> Node::lend(const std::string& request) {
  const auto refs = wire::decode<std::vector<Ref>>(request);
  const std::shared_lock lock(mutex_);
  const auto [loan, excerpts] = on_engine([&] { return member_->depot().lend(refs); });
  const std::shared_ptr<void> ends_loan(nullptr, [this, number = loan](void* /*unused*/) {
    loop_->post([this, number] { member_->depot().end_loan(number); });
  });
  return pack_parcel(excerpts);
}

void Node::end_errand(uint64_t ticket, std::span<const uint8_t> parcel) {
  const std::shared_lock lock(mutex_);
  std::optional<protocol::Problem> problem;
  try {
    std::vector<std::span<const uint8_t>> blocks;
    const std::vector<Spot> spots = on_engine([&] {
      blocks = unpack_parcel(parcel, member_->depot().count_of(ticket));
      std::vector<int64_t> sizes(blocks.size());
      std::ranges::transform(blocks, sizes.begin(), [](auto bytes) { return std::ssize(bytes); });
      return member_->depot().make_room(ticket, sizes);
    });
    for (size_t index = 0; index < blocks.size(); ++index) {
      if (!blocks[index].empty()) spots[index].write(blocks[index]);
    }
  } catch (const Error& error) {
    problem = protocol::Problem::of(error);
  }
  on_engine([&] { member_->depot().end_errand(ticket, /*was_answered=*/true, problem); });
}

void Node::fail_errand(uint64_t ticket, const std::optional<std::string>& problem) {
  std::optional<protocol::Problem> failure;
  if (problem) failure = {ErrorKind::kEngine, *problem};
  const std::shared_lock lock(mutex_);
  on_engine([&] { member_->depot().end_errand(ticket, /*was_answered=*/false, failure); });
}

}  // namespace headrace::cluster
