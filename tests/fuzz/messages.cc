// Any bytes from another process are a message that encodes back to itself, or else an Error.

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "engine/protocol.h"
#include "io/listing.h"
#include "io/parquet_reader.h"
#include "os/channel.h"
#include "os/wire.h"
#include "target.h"

namespace headrace::fuzz {
namespace {

template <class Message>
void decode(std::string_view bytes) {
  std::string encoded;
  try {
    encoded = wire::encode(wire::decode<Message>(bytes));
  } catch (const Error&) {
    return;
  }
  // Not the same bytes, since any but zero is `true`.
  require(encoded.size() == bytes.size(), "a message uses all its bytes");
  require(wire::encode(wire::decode<Message>(encoded)) == encoded, "a message survives encoding");
}

/// Feeds a channel in pieces, and follows the frames that it finds through the stream.
void cut_frames(std::string_view stream) {
  using Header = std::array<uint64_t, 2>;  // the frame's bytes and descriptors
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "there is a socket");
  const Fd sender(ends[0]);
  Channel channel{Fd(ends[1])};
  std::string_view unread = stream;
  const auto next_header = [&]() -> std::optional<Header> {
    Header header{};
    if (unread.size() < sizeof(header)) return std::nullopt;
    std::memcpy(header.data(), unread.data(), sizeof(header));
    return header[0] <= unread.size() - sizeof(header) ? std::optional(header) : std::nullopt;
  };
  try {
    for (size_t size = 1; !stream.empty(); size = (size * 7 % 61) + (stream.size() / 8)) {
      const std::string_view piece = stream.substr(0, size + 1);
      stream.remove_prefix(piece.size());
      require(::send(sender.get(), piece.data(), piece.size(), 0) == std::ssize(piece),
              "a piece is sent");
      while (const std::optional<Frame> frame = channel.try_receive()) {
        require(next_header() == Header{frame->bytes.size(), 0}, "a frame follows its header");
        unread.remove_prefix(sizeof(Header));
        require(unread.starts_with(frame->bytes), "a frame has the bytes that were sent");
        unread.remove_prefix(frame->bytes.size());
      }
    }
    require(!next_header(), "every whole frame arrives");
  } catch (const Error&) {
    require(next_header().value_or(Header{})[1] > 0, "only missing descriptors are an error");
  }
}

}  // namespace
}  // namespace headrace::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace headrace;  // NOLINT(*-using-namespace)
  fuzz::Choices choices(data, size);
  const auto parse = choices.one_of({
      fuzz::cut_frames,
      fuzz::decode<protocol::Welcome>,
      fuzz::decode<protocol::Request>,
      fuzz::decode<protocol::Answer>,
      fuzz::decode<protocol::Order>,
      fuzz::decode<protocol::StreamEvent>,
      fuzz::decode<ParquetTask>,
      fuzz::decode<Listing>,
  });
  parse(choices.rest());
  return 0;
}
