#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "base/os/channel.h"
#include "base/value.h"
#include "protocol/service.h"

namespace stockade::service {

// The front's channel to the launcher, which all of its threads share.
struct LauncherLink {
  Channel channel;
  std::mutex mutex;
};

// What a client offers as proof of who it is. Only the launcher can check it.
struct CallerCredentials {
  std::string token;
  int connection = -1;  // The client's connection, if it is on the Unix socket.
};

// One call of an operation, which a new worker carries out. A failure at any step is thrown as a
// Rejection. Destroying this closes the worker's channel, which tells the worker to stop.
class OperationCall {
 public:
  // Returns once the caller has been admitted. `task` is the "id" among the parameters, or empty.
  OperationCall(LauncherLink& launcher, const CallerCredentials& credentials,
                const std::string& operation, std::string_view task);

  const std::string& caller() const { return caller_; }
  // Sends the arguments and waits for the answer. Gives up once `stop` has any of poll's `events`.
  protocol::CallAnswer finish(const Value& parameters, const Value& body, int upload, int stop,
                              short events);
  // The same, for an answer in JSON. Gives up once `stop` is readable.
  Value finish_as_json(const Value& parameters, const Value& body = {}, int stop = -1);

 private:
  template <typename Reply>
  Reply receive();

  Channel worker_{Fd()};
  std::string caller_;
};

}  // namespace stockade::service
