#include "policies/network/rule.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "base/url.h"
#include "policies/table.h"

namespace stockade::policies {
namespace {

using Segments = RequestPath::Segments;

// A pattern's own escapes are undone too, so "a%20b" and "a b" are one pattern.
bool matches_pattern(std::string_view pattern, const Segments& path, int flags) {
  Segments parts;
  for (const std::string_view written : split(pattern, '/')) {
    std::string part = percent_decoded(written);
    // Escaped stars must not reach across segments.
    parts.push_back(part == "**" && written != "**" ? "*" : std::move(part));
  }
  return matches_names(parts, path, flags);
}

Segments segments_of(std::string_view path) {
  const std::vector<std::string_view> pieces = split(path, '/');
  return {pieces.begin(), pieces.end()};
}

Segments without_parameters(Segments segments) {
  for (std::string& segment : segments) segment = segment.substr(0, segment.find(';'));
  std::erase(segments, "");
  return segments;
}

std::string parse_method(std::string method) {
  for (char& letter : method)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  if (method.empty() ||
      method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != std::string::npos)
    throw Error(format("\"{}\" is not a method", method),
                "write GET, POST, ...; leave methods out for all");
  return method;
}

std::string parse_path_pattern(std::string pattern) {
  if (!pattern.starts_with('/') || pattern.find_first_of("?#") != std::string::npos ||
      RequestPath(pattern).is_ambiguous())
    throw Error(format("\"{}\" is not a path", pattern),
                "begin it with /, and leave out any query or dots");
  return pattern;
}

constexpr std::string_view kBranches = "refs/heads/";

std::string parse_branch_pattern(std::string pattern) {
  if (pattern.starts_with(kBranches)) pattern.erase(0, kBranches.size());
  if (pattern.empty() || pattern.starts_with("refs/") || printable(pattern) != pattern ||
      pattern.find_first_of(" :~^\\") != std::string::npos)
    throw Error(format("\"{}\" is not a pattern of branches", pattern),
                "write one such as agent/*");
  return pattern;
}

Value push_rule_in(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos)
    throw Error(format("\"{}\" names no branches", text),
                "write HOST:BRANCHES, as in example.org:agent/*");
  return Object{{"host", text.substr(0, colon)},
                {"push", Value::list(split(std::string_view(text).substr(colon + 1), ','))}};
}

Field list_field(std::string key, std::optional<std::set<std::string>>& list,
                 std::string (*parse)(std::string)) {
  return {std::move(key), [&list, parse](const Value& value) {
            list.emplace();
            for (const std::string& text : value.texts()) list->insert(parse(text));
          }};
}

}  // namespace

RequestPath::RequestPath(std::string_view target) {
  std::string path(target.substr(0, target.find('?')));
  is_ambiguous_ = !path.starts_with('/') || path.find('#') != std::string::npos;
  for (std::string& segment : readings_.emplace_back(segments_of(path)))
    segment = percent_decoded(segment);
  for (int times = 0; times < 2; ++times) {  // A proxy in front of the server may decode it too.
    path = percent_decoded(path);
    std::ranges::replace(path, '\\', '/');
    readings_.push_back(segments_of(path));
    readings_.push_back(without_parameters(readings_.back()));
    is_ambiguous_ =
        is_ambiguous_ || std::ranges::any_of(readings_.back(), [](const std::string& segment) {
          return trim(segment) == "." || trim(segment) == "..";
        });
  }
  is_ambiguous_ =
      is_ambiguous_ || std::ranges::any_of(path, [](unsigned char c) { return std::iscntrl(c); });
}

bool RequestPath::surely_matches(const std::string& pattern) const {
  return std::ranges::all_of(
      readings_, [&](const Segments& path) { return matches_pattern(pattern, path, 0); });
}

bool RequestPath::may_match(const std::string& pattern) const {
  return std::ranges::any_of(readings_, [&](const Segments& path) {
    return matches_pattern(pattern, path, FNM_CASEFOLD);
  });
}

Rule Rule::from(const Value& value) {
  if (value.is<std::string>()) return from(push_rule_in(value.text()));
  Rule rule;
  read_table(value, {},
             {{"host", [&](const Value& host) { rule.host = Target::parse(host.text()); }},
              list_field("methods", rule.methods, parse_method),
              list_field("paths", rule.paths, parse_path_pattern),
              list_field("push", rule.push, parse_branch_pattern),
              {"ask", [&](const Value& ask) { rule.ask = ask.flag(); }}});
  if (!value.find("host")) throw Error("the rule has no host", "add host = \"NAME\"");
  if (rule.push && rule.methods)
    throw Error("a rule with push takes no methods", "list those in a rule of their own");
  if (!rule.host.has_every_port())
    throw Error("a rule holds on every port of its host",
                "leave the port out; allow chooses ports");
  return rule;
}

Value Rule::to_value() const {
  Value value = Object{{"host", host.host_text()}};
  if (methods) value.add("methods", Value::list(*methods));
  if (paths) value.add("paths", Value::list(*paths));
  if (push) value.add("push", Value::list(*push));
  if (ask) value.add("ask", ask);
  return value;
}

bool Rule::lists_ref(const std::string& ref) const {
  return push && ref.starts_with(kBranches) && ref.find("..") == std::string::npos &&
         printable(ref) == ref && std::ranges::any_of(*push, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), ref.substr(kBranches.size()).c_str(), 0) == 0;
         });
}

bool Rule::matches(const std::string& method, const RequestPath& path) const {
  if (methods && !methods->contains(method)) return false;
  return !paths ||
         (!path.is_ambiguous() && std::ranges::any_of(*paths, [&](const std::string& pattern) {
           return ask ? path.may_match(pattern) : path.surely_matches(pattern);
         }));
}

}  // namespace stockade::policies
