#include "service/front/operation_call.h"

#include <poll.h>
#include "base/json.h"

namespace stockade::service {

OperationCall::OperationCall(LauncherLink& hatch, const CallerCredentials& papers,
                             const std::string& operation, std::string_view task) {
  auto [ours, theirs] = make_socket_pair();
  worker_ = std::make_unique<Channel>(std::move(ours));
  std::vector<int> fds = {theirs.get()};
  if (papers.connection >= 0) fds.push_back(papers.connection);
  {
    const std::scoped_lock lock(hatch.turn);
    hatch.channel.send(protocol::kCall,
                       {{"operation", operation}, {"token", papers.token}, {"task", task}}, fds);
  }
  theirs.close();
  caller_ = receive().body["caller"].text();
}

Message OperationCall::receive() {
  std::optional<Message> message = worker_->receive();
  if (!message)
    throw protocol::Rejection(503, "the service's worker ended without an answer", "try again");
  const Value& body = message->body;
  if (message->type == protocol::kRejected)
    throw protocol::Rejection(body["status"].as<unsigned>(), body["reason"].text(),
                              body["cure"].text());
  return std::move(*message);
}

OperationCall::Answer OperationCall::finish(const Value& parameters, const Value& body, int upload,
                                            int stop, short events) {
  constexpr int kBriefMs = 1000;  // Some clients close their half as soon as they have asked.
  worker_->send(protocol::kArguments, {{"parameters", parameters}, {"body", body}},
                upload < 0 ? std::vector<int>() : std::vector{upload});
  std::array<pollfd, 2> ready = {{{worker_->fd(), POLLIN, 0}, {stop, events, 0}}};
  if (events != POLLRDHUP || poll(ready.data(), 1, kBriefMs) == 0)
    poll(ready.data(), ready.size(), -1);
  if (!ready[0].revents) throw protocol::Rejection(408, "the call was given up");
  Message answer = receive();
  return {answer.body["status"].as<unsigned>(), answer.body["media"].text(), answer.take_fd(0)};
}

Value OperationCall::finish_as_json(const Value& parameters, const Value& body, int stop) {
  return parse_json(read_all(finish(parameters, body, -1, stop, POLLIN).body.get(), SIZE_MAX),
                    "an answer");
}

}  // namespace stockade::service
