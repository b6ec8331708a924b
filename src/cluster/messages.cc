#include "cluster/messages.h"

#include "os/wire.h"

namespace headrace::cluster {
namespace {

template <class Message>
void append_to(std::string& batch, const Message& message) {
  wire::Writer(batch).put(wire::encode(message));
}

template <class Message>
std::vector<Message> messages_in(std::string_view batch) {
  std::vector<Message> messages;
  for (std::string bytes; !batch.empty(); batch.remove_prefix(sizeof(size_t) + bytes.size())) {
    wire::Reader(batch).get(bytes);
    messages.push_back(wire::decode<Message>(bytes));
  }
  return messages;
}

}  // namespace

void append_message(std::string& batch, const ToCoordinator& message) { append_to(batch, message); }
void append_message(std::string& batch, const ToNode& message) { append_to(batch, message); }

std::vector<ToCoordinator> messages_to_coordinator(std::string_view batch) {
  return messages_in<ToCoordinator>(batch);
}
std::vector<ToNode> messages_to_node(std::string_view batch) { return messages_in<ToNode>(batch); }

}  // namespace headrace::cluster
