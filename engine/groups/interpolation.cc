#include "engine/groups/interpolation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

constexpr size_t kLongestValue = 1 << 20;

size_t length_of_name(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0]))) return 0;
  return std::ranges::find_if_not(text,
                                  [](unsigned char c) { return std::isalnum(c) || c == '_'; }) -
         text.begin();
}

// `text` begins with the opening brace.
size_t closing_brace(std::string_view text) {
  for (size_t at = 0, open = 0; at < text.size(); ++at) {
    if (text[at] == '{') ++open;
    if (text[at] == '}' && --open == 0) return at;
  }
  if (const size_t last = text.rfind('}'); last != std::string_view::npos) return last;
  throw Error("a ${ has no }", "close it, or write $$ for a dollar sign");
}

std::string interpolate_within(std::string_view text, const VariableLookup& look_up, int depth);

// `inner` is what the braces hold.
std::string braced_value(std::string_view inner, const VariableLookup& look_up, int depth) {
  const std::string name(inner.substr(0, length_of_name(inner)));
  std::string_view rest = inner.substr(name.size());
  const std::optional<std::string> value = name.empty() ? std::nullopt : look_up(name);
  if (!name.empty() && rest.empty()) return value.value_or("");
  const bool is_set = value && !(rest.starts_with(':') && value->empty());
  if (rest.starts_with(':')) rest.remove_prefix(1);
  if (name.empty() || rest.find_first_of("-+?") != 0)
    throw Error(format("${{{}}} is no variable", inner),
                "write ${NAME:-DEFAULT}, or $$ for a dollar sign");
  if (is_set == (rest[0] != '+')) return is_set ? *value : "";
  std::string other = interpolate_within(rest.substr(1), look_up, depth + 1);
  if (rest[0] == '?') throw Error(format("it needs the variable {}: {}", name, other), "set it");
  return other;
}

std::string interpolate_within(std::string_view text, const VariableLookup& look_up, int depth) {
  constexpr int kDeepest = 32;
  if (depth > kDeepest) throw Error("variables are nested too deeply", "nest fewer");
  std::string made;
  for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    made += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    size_t used = length_of_name(text);
    if (text.starts_with('{')) {
      used = closing_brace(text) + 1;
      made += braced_value(text.substr(1, used - 2), look_up, depth);
    } else if (used > 0) {
      made += look_up(std::string(text.substr(0, used))).value_or("");
    } else {
      made += '$';
      used = text.starts_with('$') ? 1 : 0;
    }
    text.remove_prefix(used);
    if (made.size() > kLongestValue) throw Error("a value expands to more than 1MiB", "shorten it");
  }
  return made.append(text);
}

// Takes a quoted value from the start of `rest`. In double quotes, "\$" becomes "$$".
std::string take_quoted(std::string_view& rest) {
  const char quote = rest[0];
  std::string made;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == quote) {
      rest.remove_prefix(at + 1);
      return made;
    }
    const std::string_view known = quote == '"' ? "\"nrt\\$" : "'";
    const size_t escape = rest[at] == '\\' && at + 1 < rest.size() ? known.find(rest[at + 1])
                                                                   : std::string_view::npos;
    if (escape == std::string_view::npos) {
      made += rest[at];
    } else {
      made += quote == '"' ? std::array{"\"", "\n", "\r", "\t", "\\", "$$"}.at(escape) : "'";
      ++at;
    }
  }
  throw Error(format("a {} is not closed", quote), "close it");
}

// Returns the size of the value.
size_t take_assignment(std::string_view& rest, std::map<std::string, std::string>& all,
                       const VariableLookup& look_up) {
  const auto take_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size());
    return line;
  };
  if (rest.starts_with("export ")) rest.remove_prefix(7);
  const size_t end = std::min(rest.find_first_of("=:\n"), rest.size());
  const std::string name(trim(rest.substr(0, end)));
  if (name.empty() || name.find_first_of(" \t\"'") != std::string::npos)
    throw Error("the line is no assignment", "write NAME=VALUE");
  rest.remove_prefix(end);
  if (rest.empty() || rest[0] == '\n') {
    if (std::optional<std::string> value = look_up(name)) all[name] = std::move(*value);
    return 0;
  }
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t", 1)));
  const VariableLookup with_earlier = [&](const std::string& other) {
    std::optional<std::string> value = look_up(other);
    return value || !all.contains(other) ? value : all.at(other);
  };
  if (rest.starts_with('"') || rest.starts_with('\'')) {
    const bool expands = rest[0] == '"';
    const std::string value = take_quoted(rest);
    all[name] = expands ? interpolate(value, with_earlier) : value;
    take_line();
  } else {
    const std::string_view line = take_line();
    all[name] = interpolate(trim(line.substr(0, line.find(" #"))), with_earlier);
  }
  return all[name].size();
}

}  // namespace

std::string interpolate(std::string_view text, const VariableLookup& look_up) {
  return interpolate_within(text, look_up, 0);
}

std::map<std::string, std::string> parse_env_file(std::string_view text, const std::string& name,
                                                  const VariableLookup& look_up) {
  std::map<std::string, std::string> all;
  size_t bytes = 0;
  for (std::string_view rest = text;;) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t\n")));
    if (rest.empty()) return all;
    const std::string_view before = text.substr(0, text.size() - rest.size());
    try {
      if (rest[0] == '#') rest.remove_prefix(std::min(rest.size(), rest.find('\n')));
      if (!rest.empty() && rest[0] != '\n') bytes += take_assignment(rest, all, look_up);
      if (bytes > 2 * kLongestValue) throw Error("the variables have more than 2MiB", "set fewer");
    } catch (const Error& error) {
      throw error.at(format("{}:{}", name, std::ranges::count(before, '\n') + 1));
    }
  }
}

std::vector<std::string> split_command(const std::string& command) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char c = command[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c))) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (c == '\\' && quote != '\'' && at + 1 < command.size()) {
      words.back() += command[++at];
    } else if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0)
    throw Error(format("a {} is not closed", quote), "close it, or write the command as a list");
  return words;
}

}  // namespace stockade::engine
