#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/os/channel.h"
#include "gateway/secrets/scrubber.h"
#include "protocol/gateway.h"

namespace stockade::gateway {

// The gateway's channel to its supervisor, which keeps the journal. A call blocks the whole
// gateway, so no command can come between a decision, its record and the act. The text of every
// event is scrubbed of secrets.
class SupervisorClient {
 public:
  // `commands` is the socket that Server reads. It is only polled here.
  SupervisorClient(Channel& channel, int commands, Scrubber scrubber)
      : channel_(channel), commands_(commands), scrubber_(std::move(scrubber)) {}

  // Both take a message of protocol::from_gateway. call() waits for the reply.
  void send(const auto& message) { protocol::send(channel_, message); }
  template <typename Call>
  typename Call::Reply call(const Call& message) {
    send(message);
    return protocol::expect<typename Call::Reply>(channel_);
  }

  // Journals what is about to happen. Throws unless the event is in the journal.
  void record(std::string_view event, Object fields);
  // Journals what has happened already, and does not wait.
  void note(std::string_view event, Object fields) noexcept;
  // Journals a Refusal as a denial, and any other error as a failure to reach `target`.
  void report(const std::string& target, const Error& error, const std::string& via) noexcept;
  // Both have the supervisor end the task for reaching `limit`. exhaust() then throws.
  void report_exhausted(const char* limit) { call(protocol::from_gateway::Exhausted{limit}); }
  [[noreturn]] void exhaust(const char* limit);

  // Returns a new id for a connection, a request or a model call in the journal.
  int64_t next_number() { return ++last_number_; }
  void set_scrubber(Scrubber scrubber) { scrubber_ = std::move(scrubber); }
  std::string scrubbed(std::string text) const { return scrubber_.whole(std::move(text)); }

  // Yields until no command is waiting. The supervisor sends Stop before it kills a task, so this
  // keeps a killed task's end of input from reaching a server as a proper end.
  void yield_to_commands() const;

 private:
  Object fit_for_journal(Object fields) const;

  Channel& channel_;
  int commands_;
  Scrubber scrubber_;
  int64_t last_number_ = 0;
};

}  // namespace stockade::gateway
