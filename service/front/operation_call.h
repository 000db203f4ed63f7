#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include "protocol/service.h"

namespace stockade::service {

// The front's one line to the launcher.
struct LauncherLink {
  Channel channel;
  std::mutex turn;
};

// What shows who is calling. The launcher judges it.
struct CallerCredentials {
  std::string token;
  int connection = -1;  // On the Unix socket.
};

// One call of an operation. Each step throws the Rejection that it is answered with.
class OperationCall {
 public:
  struct Answer {
    unsigned status;
    std::string media;
    Fd body;
  };

  // `task` is the id among the parameters to come, if there is one.
  OperationCall(LauncherLink& hatch, const CallerCredentials& papers, const std::string& operation,
                std::string_view task);

  const std::string& caller() const { return caller_; }
  // Gives up, and so stops the worker, once `stop` has any of `events`.
  Answer finish(const Value& parameters, const Value& body, int upload = -1, int stop = -1,
                short events = 0);
  Value finish_as_json(const Value& parameters, const Value& body = {}, int stop = -1);

 private:
  Message receive();

  std::unique_ptr<Channel> worker_;
  std::string caller_;
};

}  // namespace stockade::service
