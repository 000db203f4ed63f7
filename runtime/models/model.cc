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
constexpr const char* kOverflowCure = "lower max_context or max_result";
// These are recorded as rejected, as a setting is. The last is followed by a reply's number.
constexpr const char* kChatApi = "chat completions";
constexpr const char* kResponsesApi = "responses";
constexpr const char* kEarlierReasoning = "reasoning up to reply ";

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

bool tells_of_overflow(const std::string& said) {
  return has_any(lower_case(said), {"context_length_exceeded", "prompt is too long", "context size",
                                    "context length", "request_too_large"});
}

bool is_reply_entry(const Value& entry) {
  return entry["kind"].text() == "reply";
}

}  // namespace

Model::Model(const Value& agent, Conversation& conversation, const Guards& guards)
    : agent_(agent), conversation_(conversation), guards_(guards) {}

// Most servers other than OpenAI's have only chat completions, and so have those two settings.
std::unique_ptr<Adapter> Model::adapter() const {
  if (agent_["api"].text() != "openai") return Adapter::for_anthropic(agent_);
  const Value given = settings();
  const bool prefers_responses = agent_["is_openai_itself"].flag() && !given.find("seed") &&
                                 !given.find("stop") &&
                                 !conversation_.rejected().contains(kResponsesApi);
  return prefers_responses || conversation_.rejected().contains(kChatApi)
             ? Adapter::for_responses(agent_)
             : Adapter::for_chat(agent_);
}

void Model::review_settings() {
  const Value given = settings();
  for (const Value::Member& setting : given.members()) {
    if (adapter()->name_for(setting.key).empty())
      reject(setting.key, "the API has no such setting");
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

std::string Model::binding(const std::string& system, const std::deque<Value>& context,
                           const Value::Array& tools) const {
  const std::unique_ptr<Adapter> speaker = adapter();
  Value parts = Value::Array{agent_["model"], speaker->url()};
  for (const std::string& rejected : conversation_.rejected()) {
    if (rejected.starts_with(kEarlierReasoning)) parts.push(rejected);
  }
  if (speaker->binds_reasoning_to_prompt()) {
    parts.push(system);
    parts.push(tools);
    if (context.size() > 1 && context[1]["kind"].text() == "summary") parts.push(context[1]);
  }
  return sha256_hex(to_byte_json(parts)).substr(0, 16);
}

void Model::reject(const std::string& setting, const std::string& reason) {
  conversation_.add({{"kind", "rejected"}, {"setting", setting}, {"reason", reason}});
  show("! ", format("{} is left out: {}", setting, reason));
}

Reply Model::ask(const std::string& system, const std::deque<Value>& context,
                 const Value::Array& tools) {
  for (int64_t failures = 0;;) {
    const size_t rejected = conversation_.rejected().size();
    auto outcome = try_once({system, context, tools, settings(), binding(system, context, tools)});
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

std::variant<Reply, Model::FailedAttempt> Model::try_once(const Prompt& prompt) {
  const std::unique_ptr<Adapter> speaker = adapter();
  const std::string body = to_json(guards_.before_request(speaker->request(prompt)));
  Reply reply{.binding = prompt.binding};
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
    speaker->take_event(event, reply);
  };
  try {
    head = fetch(
        {speaker->url(), speaker->headers(), body, milliseconds(agent_["request_time"].integer())},
        [&](const http::Head& early, std::string_view bytes) {
          if (early.status == 200 && early.is_event_stream()) {
            events.add_for_data(bytes, take_event);
          } else {
            whole += bytes;
          }
          return true;
        });
  } catch (const Error& error) {
    if (tells_of_overflow(error.what()))
      throw ContextOverflow(guards_.redactor().text(error.what()), kOverflowCure);
    return FailedAttempt{error.at("no reply from the model server")
                             .with_cure(error.cure().empty()
                                            ? "see that the model server is running"
                                            : error.cure())};
  }
  if (head.status != 200) return failure_in_reply(head, whole);
  try {
    if (!head.is_event_stream()) speaker->take_document(parse_json(whole, "the reply"), reply);
  } catch (const Error& error) {
    return FailedAttempt{
        Error(format("the reply is not a chat completion, a response or a message ({}): {}",
                     error.what(), whole.substr(0, kLongestQuote)),
              "check the provider's api and base_url")};
  }
  if (head.is_event_stream() && !reply.is_whole)
    return FailedAttempt{Error("the model's stream was cut short")};
  if (!reply.refusal.empty())
    return FailedAttempt{Error("the model refused: " + reply.refusal.substr(0, kLongestQuote),
                               "change the instructions or the input"),
                         false};
  speaker->finish(reply);
  // A model that has done its work may have nothing to add, and asking again would not change that.
  const bool may_be_empty =
      !reply.was_cut_short && std::ranges::any_of(prompt.context, is_reply_entry);
  if (trim(reply.text).empty() && reply.calls.empty() && !may_be_empty)
    return FailedAttempt{Error("the model's reply was empty",
                               reply.was_cut_short ? "raise settings.max_tokens" : "")};
  return reply;
}

// Rejects what the provider has named in its error, so that the next request goes without it.
void Model::adapt_to(const Value& error, const std::string& message) {
  const std::string said = lower_case(message);
  const std::unique_ptr<Adapter> speaker = adapter();
  if (speaker->url().ends_with("/chat/completions") &&
      !conversation_.rejected().contains(kChatApi) &&
      has_any(said, {"v1/responses", "responses api"})) {
    reject(kChatApi, message);
    return review_settings();
  }
  if (speaker->url().ends_with("/responses") && !conversation_.rejected().contains(kChatApi) &&
      text_in(error, "param") == "model" && has_any(said, {"responses", "chat/completions"}))
    return reject(kResponsesApi, message);
  const Value sent = settings();
  for (const Value::Member& setting : sent.members()) {
    const std::string name = speaker->name_for(setting.key);
    const bool is_named = text_in(error, "param") == name || message.starts_with(name + ":") ||
                          has_any(message, {format("`{}`", name), format("'{}'", name)});
    if (is_named && setting.key != "max_tokens") return reject(setting.key, message);
  }
  const std::string earlier = format("{}{}", kEarlierReasoning, conversation_.replies());
  if (conversation_.replies() > 0 && !conversation_.rejected().contains(earlier) &&
      has_any(said, {"signature", "thinking", "reasoning", "encrypted"}))
    reject(earlier, message);
}

Model::FailedAttempt Model::failure_in_reply(const http::Head& head, const std::string& body) {
  const Value error = error_in(body);
  const std::string message = (text_in(error, "message").empty() ? body : text_in(error, "message"))
                                  .substr(0, kLongestQuote);
  const std::string cause = format("the model server answered {}: {}", head.status, trim(message));
  const std::string said = lower_case(body);
  if ((head.status == 400 || head.status == 413) && tells_of_overflow(said))
    throw ContextOverflow(guards_.redactor().text(cause), kOverflowCure);
  if (head.status == 400 || head.status == 404) adapt_to(error, guards_.redactor().text(message));
  const bool is_passing =
      (head.status == 408 || head.status == 409 || head.status == 429 || head.status >= 500) &&
      !has_any(said, {"insufficient_quota"});
  const std::string advice = head.first("x-should-retry");
  return {Error(cause, is_passing ? "try again later"
                                  : "check the model's name, and the provider's key and base URL"),
          advice.empty() ? is_passing : advice == "true", pause_in(head)};
}

}  // namespace stockade::runtime
