#include "gateway/supervisor_client.h"

#include <cstdlib>

#include "base/error.h"
#include "base/os/fd.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"

namespace stockade::gateway {

Object SupervisorClient::fit_for_journal(Object fields) const {
  constexpr size_t kLongestText = 2048;
  for (Value::Member& field : fields) {
    if (field.value.is<std::string>())
      field.value = scrubbed(field.value.text()).substr(0, kLongestText);
  }
  return fields;
}

void SupervisorClient::record(std::string_view event, Object fields) {
  call(protocol::from_gateway::Record{std::string(event), fit_for_journal(std::move(fields))});
}

void SupervisorClient::note(std::string_view event, Object fields) noexcept {
  try {
    send(protocol::from_gateway::Note{std::string(event), fit_for_journal(std::move(fields))});
  } catch (const std::exception&) {
    std::_Exit(1);  // The task must not run on with a gap in its journal.
  }
}

void SupervisorClient::report(const std::string& target, const Error& error,
                              const std::string& via) noexcept {
  if (dynamic_cast<const Refusal*>(&error)) {
    // Wait for the record: the audit finds the process by its socket, which the process may close
    // once it sees the refusal.
    try {
      record("denial",
             {{"via", via}, {"target", target}, {"rule", error.what()}, {"cure", error.cure()}});
    } catch (const std::exception&) {
      std::_Exit(1);
    }
  } else {
    note("unreachable", {{"target", target}, {"reason", error.what()}, {"via", via}});
  }
}

void SupervisorClient::exhaust(const char* limit) {
  report_exhausted(limit);
  yield_to_commands();
  throw Error(format("the task has run out of {}", limit));
}

void SupervisorClient::yield_to_commands() const {
  while (is_readable(commands_)) Fiber::yield();
}

}  // namespace stockade::gateway
