#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/value.h"

namespace stockade::runtime {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, if the model wrote it well.
};

struct Reply {
  std::string text;
  std::vector<ToolCall> calls;
  Value thinking = Value::Array{};  // Blocks that the provider wants back unchanged.
  std::string revision;
  std::string refusal;
  uint64_t context_tokens = 0;  // With the reply.
  bool was_cut_short = false;
  bool is_whole = false;  // A stream has said that it is over.
};

struct Prompt {
  const std::string& system;
  const std::deque<Value>& context;
  const Value::Array& tools;  // Each with a name, a description and parameters.
  const Value& settings;      // Those that are to be sent.
};

// One provider's way of writing a conversation.
class Adapter {
 public:
  static std::unique_ptr<Adapter> for_openai(const Value& agent);
  static std::unique_ptr<Adapter> for_anthropic(const Value& agent);
  virtual ~Adapter() = default;

  virtual std::string_view version() const = 0;
  virtual std::string url() const = 0;
  virtual std::map<std::string, std::string> headers() const = 0;
  // The API's own name for a setting; empty if it has none.
  virtual std::string name_for(const std::string& setting) const = 0;
  virtual Value request(const Prompt& prompt) const = 0;
  virtual void take_document(const Value& document, Reply& reply) = 0;
  virtual void take_event(const Value& event, Reply& reply) = 0;
};

// Servers leave out, or give as null, whatever they have nothing to say of.
const Value& field(const Value& table, std::string_view key);
std::string text_in(const Value& table, std::string_view key);
uint64_t count_in(const Value& table, std::string_view key);
const Value::Array& items_in(const Value& table, std::string_view key);

}  // namespace stockade::runtime
