#include "gateway/supervisor_client.h"

#include <poll.h>

#include "gateway/refusal.h"
#include "protocol/gateway.h"

namespace stockade::gateway {

Object Link::entry(std::string_view event, Object fields) const {
  constexpr size_t kLongestText = 2048;
  for (Value::Member& field : fields) {
    if (field.value.is<std::string>())
      field.value = scrubbed(field.value.text()).substr(0, kLongestText);
  }
  return {{"event", event}, {"fields", std::move(fields)}};
}

Message Link::call(std::string_view type, Object body) {
  supervisor_.send(type, std::move(body));
  return supervisor_.expect(protocol::to_gateway::kDone);
}

void Link::record(std::string_view event, Object fields) {
  call(protocol::from_gateway::kRecord, entry(event, std::move(fields)));
}

void Link::note(std::string_view event, Object fields) noexcept {
  try {
    supervisor_.send(protocol::from_gateway::kNote, entry(event, std::move(fields)));
  } catch (const std::exception&) {
    std::_Exit(1);  // The record must not go on with a gap in it.
  }
}

void Link::report(const std::string& target, const Error& error, const std::string& via) noexcept {
  if (dynamic_cast<const Refusal*>(&error)) {
    // The audit finds the process by its socket, which must still be waiting for the refusal.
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

void Link::exhaust(const char* limit) {
  call(protocol::from_gateway::kExhausted, {{"limit", limit}});
  heed_orders();
  throw Error(format("the task has run out of {}", limit));
}

void Link::heed_orders() const {
  for (pollfd order{spec_, POLLIN, 0}; poll(&order, 1, 0) > 0;) Fiber::yield();
}

}  // namespace stockade::gateway
