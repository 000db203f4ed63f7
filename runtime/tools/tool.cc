#include "runtime/tools/tool.h"

#include <algorithm>

#include "base/json.h"

namespace stockade::runtime {

ToolResult ToolResult::of(const ProcessResult& ended) {
  return {ended.described(), Source::kTool,
          ended.is_success()  ? Outcome::kDone
          : ended.exit.signal ? Outcome::kUnknown
                              : Outcome::kNotDone};
}

bool ToolContext::has(std::string_view tool) const {
  return std::ranges::count(agent["tools"].texts(), tool) > 0;
}

Value parameters(std::initializer_list<Parameter> list) {
  Value properties = Object{};
  Value required = Value::Array{};
  for (const auto& [written, type, description] : list) {
    const std::string name(written.substr(0, written.find('?')));
    properties.add(name, Object{{"type", type}, {"description", description}});
    if (name == written) required.push(name);
  }
  return Object{{"type", "object"}, {"properties", properties}, {"required", required}};
}

std::string with_arguments(const std::string& text, const Value& arguments) {
  std::string made;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = text[at] == '{' ? text.find('}', at) : std::string::npos;
    const Value* value =
        end == std::string::npos ? nullptr : arguments.find(text.substr(at + 1, end - at - 1));
    made += !value                     ? text.substr(at, 1)
            : value->is<std::string>() ? value->text()
                                       : to_json(*value);
    if (value) at = end;
  }
  return made;
}

}  // namespace stockade::runtime
