#include "service/front/operation_call.h"

#include <poll.h>

#include <array>

#include "base/json.h"
#include "service/front/rejection.h"

namespace stockade::service {

template <typename Reply>
Reply OperationCall::receive() {
  std::optional<Message> message = worker_.receive();
  if (!message)
    throw Rejection(ErrorKind::kUnavailable, "the service's worker ended without an answer",
                    "try again");
  if (message->type == kFailedMessage) throw Rejection(failure_in(*message));
  return protocol::decode<Reply>(*message);
}

OperationCall::OperationCall(LauncherLink& launcher, const CallerCredentials& credentials,
                             const std::string& operation, std::string_view task) {
  auto [ours, theirs] = make_socket_pair();
  worker_ = Channel(std::move(ours));
  {
    const std::scoped_lock lock(launcher.mutex);
    protocol::send(launcher.channel,
                   protocol::BeginCall{operation, credentials.token, std::string(task),
                                       std::move(theirs), credentials.connection});
  }
  caller_ = receive<protocol::CallAdmitted>().caller;
}

protocol::CallAnswer OperationCall::finish(const Value& parameters, const Value& body, int upload,
                                           int stop, short events) {
  // Some clients close their half of the connection as soon as they have asked, and still read.
  constexpr int kIgnoreHangUpMs = 1000;
  protocol::send(worker_, protocol::CallArguments{parameters, body, upload});
  std::array<pollfd, 2> ready = {{{worker_.fd(), POLLIN, 0}, {stop, events, 0}}};
  if (events != POLLRDHUP || poll(ready.data(), 1, kIgnoreHangUpMs) == 0)
    poll(ready.data(), ready.size(), -1);
  if (!ready[0].revents) throw Rejection(408, "the call was given up");
  return receive<protocol::CallAnswer>();
}

Value OperationCall::finish_as_json(const Value& parameters, const Value& body, int stop) {
  return parse_json(read_all(finish(parameters, body, -1, stop, POLLIN).body.get(), SIZE_MAX),
                    "an answer");
}

}  // namespace stockade::service
