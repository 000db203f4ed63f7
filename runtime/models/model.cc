#include "runtime/models/model.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>
#include <variant>

#include "base/digest.h"
#include "base/error.h"
#include "base/http/events.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "runtime/progress.h"

namespace stockade::runtime {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr size_t kLongestQuote = 500;
constexpr milliseconds kLongestPause = 60s;

// Doubling from half a second to eight, less up to a quarter at random.
milliseconds backoff(int64_t failures) {
  const auto jitter = static_cast<unsigned char>(random_bytes(1)[0]);
  return 500ms * (1 << std::min<int64_t>(failures, 4)) * (1024 - jitter) / 1024;
}

std::optional<milliseconds> pause_in(const http::Head& head) {
  for (const auto& [name, unit] : {std::pair{"retry-after-ms", 1}, {"retry-after", 1000}}) {
    if (const std::optional<double> count = parse_number<double>(head.first(name)); count >= 0)
      return milliseconds(static_cast<int64_t>(std::min(*count * unit, 1e9)));
  }
  return std::nullopt;
}

Value error_in(const std::string& body) {
  try {
    return field_in(parse_json(body, "the reply"), "error");
  } catch (const Error&) {
    return {};
  }
}

bool has_any(const std::string& text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string::npos; });
}

}  // namespace

Model::Model(const Value& agent, Conversation& conversation, const Guards& guards)
    : agent_(agent),
      conversation_(conversation),
      guards_(guards),
      adapter_(agent["api"].text() == "openai" ? Adapter::for_openai(agent)
                                               : Adapter::for_anthropic(agent)) {}

void Model::review_settings() {
  const Value given = settings();
  for (const Value::Member& setting : given.members()) {
    if (adapter_->name_for(setting.key).empty()) reject(setting.key, "the API has no such setting");
  }
}

Value Model::settings() const {
  Value given = Object{};
  for (const auto& [name, value] : agent_["settings"].members()) {
    const bool is_unset = value.is_null() || (value.is<Value::Array>() && value.items().empty()) ||
                          (name == "stream" && !value.flag());
    if (!is_unset && !conversation_.rejected().contains(name)) given.add(name, value);
  }
  return given;
}

void Model::reject(const std::string& setting, const std::string& reason) {
  conversation_.add({{"kind", "rejected"}, {"setting", setting}, {"reason", reason}});
  show("! ", format("the setting {} is left out: {}", setting, reason));
}

Reply Model::ask(const std::string& system, const std::deque<Value>& context,
                 const Value::Array& tools) {
  for (int64_t failures = 0;;) {
    const size_t rejected = conversation_.rejected().size();
    auto outcome = try_once(
        to_json(guards_.before_request(adapter_->request({system, context, tools, settings()}))));
    if (Reply* reply = std::get_if<Reply>(&outcome)) return std::move(*reply);
    if (conversation_.rejected().size() > rejected) continue;
    const auto& [error, may_retry, asked] = std::get<FailedAttempt>(outcome);
    const Error redacted(guards_.redactor().text(error.what()), error.cure());
    if (!may_retry || failures == agent_["max_retries"].integer() || asked > kLongestPause)
      throw failures == 0 ? redacted : redacted.at(format("after {} tries", failures + 1));
    const milliseconds pause = asked.value_or(backoff(failures));
    ++failures;
    conversation_.add(
        {{"kind", "retry"}, {"reason", redacted.what()}, {"pause_ms", pause.count()}});
    show("! ", format("{}; trying again", redacted.what()));
    std::this_thread::sleep_for(pause);
  }
}

std::variant<Reply, Model::FailedAttempt> Model::try_once(const std::string& body) {
  Reply reply;
  http::EventSplitter events;
  std::string whole;
  http::Head head;
  const auto take_event = [&](const std::string& data) {
    if (data == "[DONE]") {
      reply.is_whole = true;
      return;
    }
    const Value event = parse_json(data, "an event");
    if (!field_in(event, "error").is_null())
      throw Error("the stream ended with " + to_json(event["error"]).substr(0, kLongestQuote));
    adapter_->take_event(event, reply);
  };
  try {
    head = fetch({adapter_->url(), adapter_->headers(), body,
                  milliseconds(agent_["request_time"].integer())},
                 [&](const http::Head& early, std::string_view bytes) {
                   if (early.status == 200 && early.is_event_stream()) {
                     events.add_for_data(bytes, take_event);
                   } else {
                     whole += bytes;
                   }
                   return true;
                 });
  } catch (const Error& error) {
    return FailedAttempt{error.at("no reply from the model server")
                             .with_cure(error.cure().empty()
                                            ? "see that the model server is running"
                                            : error.cure())};
  }
  if (head.status != 200) return failure_in_reply(head, whole);
  try {
    if (!head.is_event_stream()) adapter_->take_document(parse_json(whole, "the reply"), reply);
  } catch (const Error& error) {
    return FailedAttempt{Error(format("the reply is not a chat completion or a message ({}): {}",
                                      error.what(), whole.substr(0, kLongestQuote)),
                               "check the provider's api and base_url")};
  }
  if (head.is_event_stream() && !reply.is_whole)
    return FailedAttempt{Error("the model's stream was cut short")};
  if (!reply.refusal.empty())
    return FailedAttempt{Error("the model refused: " + reply.refusal.substr(0, kLongestQuote),
                               "change the instructions or the input"),
                         false};
  if (trim(reply.text).empty() && reply.calls.empty())
    return FailedAttempt{Error("the model's reply was empty",
                               reply.was_cut_short ? "raise settings.max_tokens" : "")};
  return reply;
}

Model::FailedAttempt Model::failure_in_reply(const http::Head& head, const std::string& body) {
  const Value error = error_in(body);
  const std::string message = (text_in(error, "message").empty() ? body : text_in(error, "message"))
                                  .substr(0, kLongestQuote);
  const std::string cause = format("the model server answered {}: {}", head.status, trim(message));
  const std::string said = lower_case(body);
  if ((head.status == 400 || head.status == 413) &&
      has_any(said, {"context_length_exceeded", "prompt is too long", "context size",
                     "context length", "request_too_large"}))
    throw ContextOverflow(guards_.redactor().text(cause), "lower max_context or max_result");
  const Value sent = settings();
  for (const Value::Member& setting : sent.members()) {
    const std::string name = adapter_->name_for(setting.key);
    const bool is_named = text_in(error, "param") == name || message.starts_with(name + ":") ||
                          has_any(message, {format("`{}`", name), format("'{}'", name)});
    if (head.status == 400 && is_named && setting.key != "max_tokens")
      reject(setting.key, guards_.redactor().text(message));
  }
  const bool is_passing =
      (head.status == 408 || head.status == 409 || head.status == 429 || head.status >= 500) &&
      !has_any(said, {"insufficient_quota"});
  const std::string advice = head.first("x-should-retry");
  return {Error(cause, is_passing ? "try again later"
                                  : "check the model's name, and the provider's key and base URL"),
          advice.empty() ? is_passing : advice == "true", pause_in(head)};
}

}  // namespace stockade::runtime
