#include "engine/harnesses/check_redactor.h"

namespace stockade::engine {

store::CheckResult CheckRedactor::redact_check(store::CheckResult check) const {
  const std::string name = check.name;
  for (const Value& settings : checks_.items()) {
    if (settings["name"].text() != name) continue;
    check.name = settings["title"].text();
    if (!settings["feedback"].flag() || check.passed) check.feedback.clear();
  }
  return check;
}

store::Result CheckRedactor::redact_result(store::Result result) const {
  for (store::CheckResult& check : result.checks) check = redact_check(check);
  return result;
}

Value CheckRedactor::redact_event(Value event) const {
  const std::string type = event["type"].text();
  if (type == "harness") event.set("acceptance", {});
  if (type == "check") event.set("command", redact_check({.name = event["command"].text()}).name);
  if (type == "transition")
    event.set("result", redact_result(store::Result::from(event["result"])).to_value());
  if (type == "check_ended") {
    Value members = Object{};  // The prefix also drops feedback_base64.
    for (const auto& [key, value] : event.members()) {
      if (!key.starts_with("feedback")) members.add(key, value);
    }
    return members;
  }
  return event;
}

}  // namespace stockade::engine
