#include "policies/syntax.h"

#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
// Version 3.3 asserts on some bad input, such as "[=", that it then goes on to report properly.
#define TOML_ASSERT(expression) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>

#include "common/error.h"
#include "common/json.h"
#include "common/text.h"

namespace stockade {
namespace {

Value convert(const toml::node& node, const std::string& name, size_t depth) {
  const auto line = static_cast<int>(node.source().begin.line);
  if (depth > kMaxDocumentDepth) {
    throw Error(format("{}:{}: nested more than {} deep", name, line, kMaxDocumentDepth),
                "flatten it");
  }
  Value value;
  if (const toml::table* table = node.as_table()) {
    value = Object{};
    for (const auto& [key, member] : *table) {
      value.add(std::string(key.str()), convert(member, name, depth + 1));
    }
  } else if (const toml::array* array = node.as_array()) {
    value = Value::Array{};
    for (const toml::node& item : *array) value.push(convert(item, name, depth + 1));
  } else if (node.is_string()) {
    value = node.ref<std::string>();
  } else if (node.is_integer()) {
    value = node.ref<int64_t>();
  } else if (node.is_floating_point()) {
    value = node.ref<double>();
  } else if (node.is_boolean()) {
    value = node.ref<bool>();
  } else {
    throw Error(format("{}:{}: no key takes a date or a time of day", name, line),
                "write a duration in quotes, such as \"1h30m\"");
  }
  value.set_line(line);
  return value;
}

// toml++ recurses once for each part of a dotted key, with no limit of its own.
void check_dots(std::string_view text, const std::string& name) {
  constexpr int kMostDots = 2000;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (c == '\n' && dots > 0) dots = 0;
    if (c == '.' && ++dots > kMostDots) {
      throw Error(format("{}:{}: more than {} dots on one line", name, line, kMostDots),
                  "break the line");
    }
  }
}

// What comes with text that was pasted or converted is hard to see.
const char* cure_for_toml(std::string_view text) {
  if (text.find('\r') != std::string_view::npos && text.find('\n') == std::string_view::npos)
    return "end its lines with LF or CRLF, not CR alone";
  if (text.find("\xc2\xa0") != std::string_view::npos)
    return "replace its non-breaking spaces with plain ones";
  if (trim(text).starts_with("```")) return "take off the Markdown fence";
  return "correct the TOML there; sizes, durations and paths go in straight quotes";
}

Value parse_toml(std::string_view text, const std::string& name) {
  check_dots(text, name);
  try {
    return convert(toml::parse(text), name, 0);
  } catch (const toml::parse_error& error) {
    throw Error(
        format("{}:{}: not valid TOML: {}", name, error.source().begin.line, error.description()),
        cure_for_toml(text));
  }
}

}  // namespace

// By way of JSON's strings and numbers, which TOML shares. toml++'s own writer needs iostreams,
// whose set-up every start would pay for.
std::string to_toml(const Value& value) {
  constexpr size_t kLongestLine = 80;
  std::vector<std::string> items;
  if (value.is<Object>()) {
    for (const auto& [key, member] : value.members())
      items.push_back(format("{} = {}", to_toml(key), to_toml(member)));
    return format("{{ {} }}", join(items, ", "));
  }
  if (value.is<Value::Array>()) {
    for (const Value& item : value.items()) items.push_back(to_toml(item));
    const std::string line = join(items, ", ");
    return line.size() <= kLongestLine ? format("[{}]", line)
                                       : format("[\n  {},\n]", join(items, ",\n  "));
  }
  std::string text;
  for (const char c : to_json(value)) text += c == '\x7f' ? "\\u007f" : std::string(1, c);
  return text;
}

std::string_view plain_text(std::string_view text, const std::string& name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    throw Error(format("{}: the file is UTF-16 or binary", name), "save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (const std::string valid = as_utf8(text); valid != text) {
    const auto line = std::count(text.begin(), std::ranges::mismatch(text, valid).in1, '\n') + 1;
    throw Error(format("{}:{}: the file is not UTF-8", name, line), "save it as UTF-8");
  }
  return text;
}

Value parse_definition(std::string_view text, const std::string& name) {
  text = plain_text(text, name);
  const bool is_json = lower_case(name).ends_with(".json") || trim(text).starts_with('{');
  return is_json ? parse_json(text, name) : parse_toml(text, name);
}

}  // namespace stockade
