#include "engine/agents/tokens.h"

#include <re2/re2.h>

#include "base/os/caller.h"
#include "base/os/public_config.h"
#include "base/text.h"
#include "policies/credential_shapes.h"
#include "policies/secret_shapes.h"

namespace stockade::engine {
namespace {

constexpr const char* kInPlaceOfToken = "hidden-by-stockade";

bool names_token(const std::string& key) {
  static const RE2 token(
      R"((?i)token|secret|passw|passphrase|api.?key|authorization|credential|cookie|(^|[-_])(pat|key|auth|pwd|pass|dsn)$)");
  static const RE2 other(R"((?i)env_?(var|key)s?$|_(file|path|store|url)$|tokens$)");
  return RE2::PartialMatch(key, token) && !RE2::PartialMatch(key, other);
}

Value without_tokens_in(const Value& value, const std::string& key, bool is_opaque,
                        std::vector<std::string>& removed) {
  is_opaque = is_opaque || is_among(key, "env environment headers http_headers args");
  if (value.is<Object>()) {
    Value kept = Object{};
    for (const auto& [name, member] : value.members()) {
      const bool is_token =
          member.is<std::string>() && is_token_setting(name, member.text(), is_opaque);
      if (is_token) removed.push_back(name);
      // Without a token that is only part of a command, the rest of its table would be invalid.
      if (is_token && (is_opaque || names_token(name))) continue;
      kept.add(name, is_token ? Value(kInPlaceOfToken)
                              : without_tokens_in(member, name, is_opaque, removed));
    }
    return kept;
  }
  if (!value.is<Value::Array>()) return value;
  Value kept = Value::Array{};
  const bool is_command = is_among(key, "args command notify");
  std::string flag;
  for (const Value& item : value.items()) {
    const std::string text = item.is<std::string>() ? item.text() : "";
    // An argument may have a name of its own: --flag=VALUE, NAME=VALUE or "Header: VALUE".
    static const RE2 named(R"(^(([\w.-]+)(?:=|: *))(?:[^/]|/[^/]))");
    std::string lead;
    std::string name;
    const bool has_name = !is_token_setting(flag, text, false) || text.starts_with('-');
    if (has_name && RE2::PartialMatch(text, named, &lead, &name)) flag = name;
    const size_t start = lead.size();
    const bool is_token = is_token_setting(flag, text.substr(start), is_opaque || key == "command");
    if (is_token) removed.push_back("part of " + key);
    // Arguments keep their places. In any other list, an agent would find the stand-in invalid.
    if (!is_token) kept.push(without_tokens_in(item, "", is_opaque, removed));
    if (is_token && is_command) kept.push(text.substr(0, start) + kInPlaceOfToken);
    flag = text.starts_with('-') && start == 0 ? text : "";
  }
  return kept;
}

}  // namespace

bool is_token_setting(const std::string& key, const std::string& text, bool is_opaque) {
  static const RE2 reference(R"((\w+ )?(\$\{?\w+\}?|\{env:\w+\})|\d{1,9}|true|false|-.*|)");
  static const RE2 bearer(
      R"((?i)\b(bearer|basic) +[\w.~+/=-]*\d[\w.~+/=-]{7}|;\s*(pwd|password)\s*=)");
  if (RE2::FullMatch(text, reference) && !policies::secret_in(text)) return false;
  const bool is_path = text.starts_with('/') || text.starts_with("~/");
  return (names_token(key) && !is_path) || policies::secret_in(text) || policies::has_token(text) ||
         RE2::PartialMatch(text, bearer) ||
         (!is_path && (is_opaque || text.starts_with("http")) && has_random_word(text));
}

Value without_tokens(const Value& document, std::vector<std::string>& removed) {
  return without_tokens_in(document, "", false, removed);
}

std::string with_callers_variables(std::string text) {
  static const RE2 variable(R"((\$\{(\w+)(?:\?|:-([^}]*))?\}|\{env:(\w+)\}))");
  std::string whole;
  std::string name;
  std::string otherwise;
  std::string other_name;
  for (int count = 0;
       count < 16 && RE2::PartialMatch(text, variable, &whole, &name, &otherwise, &other_name);
       ++count) {
    const std::string value = environment_variable((name + other_name).c_str());
    text.replace(text.find(whole), whole.size(), value.empty() ? otherwise : value);
  }
  return text;
}

}  // namespace stockade::engine
