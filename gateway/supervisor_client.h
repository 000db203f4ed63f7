#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/os/channel.h"
#include "gateway/io/fiber.h"
#include "gateway/secrets/scrubber.h"

namespace stockade::gateway {

// The gateway's line to its supervisor, which keeps the journal. A call blocks the whole gateway,
// so no order can come between a decision, its record and the act.
class Link {
 public:
  Link(Channel& supervisor, int spec, Scrubber scrubber)
      : supervisor_(supervisor), spec_(spec), scrubber_(std::move(scrubber)) {}

  // Of what is about to happen. Throws unless it is in the journal.
  void record(std::string_view event, Object fields);
  // Of what has happened. If the supervisor has gone, there is nobody to tell.
  void note(std::string_view event, Object fields) noexcept;
  // As a denial if it is a Refusal, and otherwise as a failure to reach `target`.
  void report(const std::string& target, const Error& error, const std::string& via) noexcept;
  // Ends the task, and throws.
  [[noreturn]] void exhaust(const char* limit);

  Message call(std::string_view type, Object body);
  Channel& channel() { return supervisor_; }
  int64_t next_number() { return ++numbers_; }
  std::string scrubbed(std::string text) const { return scrubber_.whole(std::move(text)); }

  // Lets a waiting order be obeyed first. The supervisor says "stop" before it kills a task, so an
  // end of input that is due to that is never passed on as a proper one.
  void heed_orders() const;

 private:
  Object entry(std::string_view event, Object fields) const;

  Channel& supervisor_;
  int spec_;
  Scrubber scrubber_;
  int64_t numbers_ = 0;
};

}  // namespace stockade::gateway
