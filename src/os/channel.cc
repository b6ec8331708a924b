#include "os/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "headrace/error.h"

namespace headrace {
namespace {

constexpr size_t kMaxDescriptors = 8;
constexpr size_t kReadBytes = 64 << 10;

struct Header {
  uint64_t bytes;
  uint64_t descriptors;
};

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> space{};
};

void attach(msghdr& message, Control& control, const std::vector<Fd>& descriptors) {
  message.msg_control = control.space.data();
  message.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
  cmsghdr* part = CMSG_FIRSTHDR(&message);
  part->cmsg_level = SOL_SOCKET;
  part->cmsg_type = SCM_RIGHTS;
  part->cmsg_len = CMSG_LEN(descriptors.size() * sizeof(int));
  for (size_t i = 0; i < descriptors.size(); ++i) {
    const int fd = descriptors[i].get();
    std::memcpy(CMSG_DATA(part) + (i * sizeof(int)), &fd, sizeof(int));
  }
}

}  // namespace

void Channel::queue(std::string_view bytes, std::vector<Fd> descriptors) {
  if (descriptors.size() > kMaxDescriptors) {
    throw Error(ErrorKind::kEngine, "too many descriptors in one message");
  }
  const Header header{.bytes = bytes.size(), .descriptors = descriptors.size()};
  if (outbox_.empty() || !descriptors.empty()) {
    outbox_.emplace_back().descriptors = std::move(descriptors);
  }
  outbox_.back().bytes.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(bytes);
}

bool Channel::try_flush() { return write_out(MSG_DONTWAIT); }

void Channel::send(std::string_view bytes, std::vector<Fd> descriptors) {
  queue(bytes, std::move(descriptors));
  flush();
}

bool Channel::write_out(int flags) {
  while (!outbox_.empty()) {
    Packet& packet = outbox_.front();
    iovec rest{.iov_base = &packet.bytes[packet.sent],
               .iov_len = packet.bytes.size() - packet.sent};
    msghdr message{};
    message.msg_iov = &rest;
    message.msg_iovlen = 1;
    Control control;
    if (!packet.descriptors.empty()) attach(message, control, packet.descriptors);
    const ssize_t sent = ::sendmsg(socket_.get(), &message, flags | MSG_NOSIGNAL);
    if (sent >= 0) {
      packet.descriptors.clear();
      packet.sent += sent;
      if (packet.sent == packet.bytes.size()) outbox_.pop_front();
    } else if (errno == EAGAIN) {
      return false;
    } else if (errno != EINTR) {
      // Whatever the cause, frames are now missing, so the peer must not wait for them.
      ::shutdown(socket_.get(), SHUT_WR);
      outbox_.clear();
    }
  }
  return true;
}

bool Channel::read_more() {
  if (ended_) return false;
  std::array<char, kReadBytes> buffer;  // NOLINT(*-member-init): recvmsg fills it
  iovec space{.iov_base = buffer.data(), .iov_len = buffer.size()};
  Control control;
  msghdr message{};
  message.msg_iov = &space;
  message.msg_iovlen = 1;
  message.msg_control = control.space.data();
  message.msg_controllen = control.space.size();
  const ssize_t got = ::recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got <= 0) {
    ended_ = got == 0 || (errno != EAGAIN && errno != EINTR);
    return false;
  }
  if (const cmsghdr* part = CMSG_FIRSTHDR(&message); part && part->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof(int));
      arrived_.emplace_back(fd);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    ended_ = !marks_lost_descriptor_;
    if (ended_) throw_system_error("receive a descriptor", EMFILE);
    arrived_.emplace_back();
  }
  inbox_.erase(0, std::exchange(consumed_, 0));
  inbox_.append(buffer.data(), got);
  return true;
}

std::optional<Frame> Channel::pop() {
  Header header{};
  const size_t waiting = inbox_.size() - consumed_;
  if (waiting < sizeof(header)) return std::nullopt;
  std::memcpy(&header, &inbox_[consumed_], sizeof(header));
  if (waiting - sizeof(header) < header.bytes) return std::nullopt;
  if (header.descriptors > arrived_.size()) {
    throw Error(ErrorKind::kEngine, "a message arrived without its descriptors");
  }
  Frame frame{.bytes = inbox_.substr(consumed_ + sizeof(header), header.bytes), .descriptors = {}};
  consumed_ += sizeof(header) + header.bytes;
  for (uint64_t i = 0; i < header.descriptors; ++i) {
    frame.descriptors.push_back(std::move(arrived_.front()));
    arrived_.pop_front();
  }
  if (consumed_ == inbox_.size() && consumed_ > kReadBytes) {
    std::string().swap(inbox_);  // one large message must not keep its buffer for ever
    consumed_ = 0;
  }
  return frame;
}

std::optional<Frame> Channel::try_receive() {
  std::optional<Frame> frame = pop();
  while (!frame && read_more()) frame = pop();
  return frame;
}

std::optional<Frame> Channel::receive(std::optional<std::chrono::milliseconds> timeout) {
  while (true) {
    if (std::optional<Frame> frame = pop(); frame || ended_) return frame;
    if (socket_.wait_readable(timeout)) {
      read_more();
    } else if (timeout) {
      return std::nullopt;
    }
  }
}

}  // namespace headrace
