#pragma once

#include <string>
#include <vector>

#include "common/value.h"

namespace stockade {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, if the model wrote it well.
};

struct Reply {
  std::string text;
  std::vector<ToolCall> calls;
  bool was_cut_short = false;
};

struct Tool {
  std::string name;
  std::string description;
  Value parameters;  // A JSON Schema.
};

// A conversation with a model, in OpenAI's chat completions format.
class Chat {
 public:
  struct Server {
    std::string base_url;
    std::string model;
    std::string key;
  };

  Chat(Server server, const std::vector<Tool>& tools);

  void say(const char* role, const std::string& text);
  void answer(const ToolCall& call, const std::string& result);
  // Asks the model for its next message, which joins the conversation.
  Reply next();

 private:
  Server server_;
  Value tools_ = Value::Array{};
  Value messages_ = Value::Array{};
};

}  // namespace stockade
