#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace stockade::runtime {

// A model's request to run a tool. The result must cite `id`.
struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // Meant to be JSON, but not checked.
};

// One reply from a model, in the same form for every API.
struct Reply {
  std::string text;
  std::vector<ToolCall> calls;
  Value thinking = Value::Array{};  // See reply_parts.h.
  std::string binding;              // The prompt's.
  std::string revision;
  std::string refusal;
  uint64_t context_tokens = 0;  // The prompt and this reply together.
  bool was_cut_short = false;
  bool is_whole = false;  // The stream's last event has come.
};

// All that one request to a model holds, in the same form for every API. It owns nothing.
struct Prompt {
  const std::string& system;
  const std::deque<Value>& context;
  const Value::Array& tools;  // Each with a name, a description and parameters.
  const Value& settings;      // Only the settings to send.
  // A digest of what reasoning is valid under. Reasoning that was made under another is not sent.
  const std::string& binding;
};

// Translates between the loop's conversation and one provider's API. It sends nothing itself, and
// reads one reply.
class Adapter {
 public:
  static std::unique_ptr<Adapter> for_chat(const Value& agent);
  static std::unique_ptr<Adapter> for_responses(const Value& agent);
  static std::unique_ptr<Adapter> for_anthropic(const Value& agent);
  virtual ~Adapter() = default;

  virtual std::string_view version() const = 0;
  virtual std::string url() const = 0;
  virtual std::map<std::string, std::string> headers() const = 0;
  // Returns the API's name for a setting, or "" if the API lacks the setting.
  virtual std::string name_for(const std::string& setting) const = 0;
  // Whether the provider refuses reasoning once anything before it has changed.
  virtual bool binds_reasoning_to_prompt() const { return false; }
  virtual Value request(const Prompt& prompt) const = 0;
  // Both add to `reply`: from a whole JSON reply, or from one event of a stream.
  virtual void take_document(const Value& document, Reply& reply) = 0;
  virtual void take_event(const Value& event, Reply& reply) = 0;
  virtual void finish(Reply&) {}  // After the last of those.
};

// The address and the key, which OpenAI's two APIs share.
class OpenAiAdapter : public Adapter {
 public:
  explicit OpenAiAdapter(const Value& agent) : agent_(agent) {}

  std::map<std::string, std::string> headers() const override;

 protected:
  const Value& agent() const { return agent_; }
  std::string base_url() const;

 private:
  const Value& agent_;
};

}  // namespace stockade::runtime
