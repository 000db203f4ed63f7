#include "runtime/models/reply_parts.h"

#include <utility>

#include "base/json_fields.h"
#include "base/text.h"

namespace stockade::runtime {

Value::Array parts_of(const Value& entry, const std::string& binding) {
  const Value::Array& marks = entry["thinking"].items();
  const Value::Array& calls = entry["calls"].items();
  std::string_view text = entry["text"].text();
  uint64_t marked = 0;
  for (const Value& mark : marks) marked += count_in(mark, "size");
  const bool is_text_as_written = marked == text.size();  // A hook or a redaction may change it.
  const bool has_reasoning =
      text_in(entry, "binding") == binding && (!calls.empty() || !trim(text).empty());

  Value::Array parts;
  auto call = calls.begin();
  const auto add_text = [&](Value part, size_t size) {
    part.set("text", text.substr(0, size));
    text.remove_prefix(part["text"].text().size());
    if (!trim(part["text"].text()).empty()) parts.push_back(std::move(part));
  };
  const auto add_call = [&](Value part) {
    part.set("call", *call++);
    parts.push_back(std::move(part));
  };
  for (const Value& mark : marks) {
    const std::string type = text_in(mark, "type");
    const Value bare = Object{{"type", type}, {"phase", field_in(mark, "phase")}};
    if (type == "text") {
      add_text(has_reasoning ? mark : bare,
               is_text_as_written ? count_in(mark, "size") : text.size());
    } else if (type == "call") {
      if (call != calls.end()) add_call(has_reasoning ? mark : bare);
    } else if (has_reasoning) {
      parts.push_back(mark);
    }
  }
  add_text(Object{{"type", "text"}}, text.size());
  while (call != calls.end()) add_call(Object{{"type", "call"}});
  return parts;
}

std::string arguments_of(const Value& call) {
  return call["is_json"].flag() ? call["arguments"].text() : "{}";
}

}  // namespace stockade::runtime
