#include "runtime/guards.h"

#include <re2/re2.h>

#include <chrono>

#include "base/error.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/text.h"
#include "runtime/subprocess.h"

namespace stockade::runtime {

Guards::Guards(const Value& agent) : agent_(agent), redactor_(agent["redact"]) {
  redactor_.learn_files(real_path("."));
  for (const Value& guardrail : agent["guardrails"].items())
    patterns_.push_back(guardrail["pattern"].is_null()
                            ? nullptr
                            : std::make_unique<RE2>(guardrail["pattern"].text()));
}

Guards::~Guards() = default;

Value Guards::before_request(Value request) const {
  request = through_hooks("before_request", std::move(request));
  if (redactor_.is_idle()) return request;
  // Ids and signatures must go back as they came, whatever the patterns match.
  return redactor_.value(request,
                         "model role type id tool_call_id tool_use_id call_id name signature data "
                         "thinking encrypted_content thought_signature parameters input_schema");
}

Value Guards::through_hooks(std::string_view moment, Value subject) const {
  for (const Value& hook : agent_["hooks"].items()) {
    if (hook["on"].text() != moment) continue;
    const ProcessResult ended = run({in_shell(hook["command"].text()),
                                     to_json(subject),
                                     {{"STOCKADE_HOOK", std::string(moment)}},
                                     true},
                                    std::chrono::milliseconds(agent_["tool_time"].integer()));
    if (!ended.is_success())
      throw Error(format("a {} hook stopped it: {}", moment, redactor_.text(ended.described())));
    if (trim(ended.output).empty()) continue;
    subject = parse_json(ended.output, format("what a {} hook printed", moment));
    if (!subject.is<Object>())
      throw Error(format("a {} hook printed something other than an object", moment));
  }
  return subject;
}

std::optional<std::string> Guards::objection(std::string_view place,
                                             const std::string& text) const {
  auto pattern = patterns_.begin();
  for (const Value& guardrail : agent_["guardrails"].items()) {
    const RE2* own = pattern++->get();
    if (guardrail["on"].text() != place) continue;
    const bool trips = own ? RE2::PartialMatch(text, *own)
                           : !run({in_shell(guardrail["command"].text()), text},
                                  std::chrono::milliseconds(agent_["tool_time"].integer()))
                                  .is_success();
    if (trips) return guardrail["message"].text();
  }
  return std::nullopt;
}

}  // namespace stockade::runtime
