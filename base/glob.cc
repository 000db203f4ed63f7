#include "base/glob.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/look_alikes.h"
#include "base/os/tree.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {
namespace {

constexpr size_t kMostMatches = 100'000;

bool may_match_within(std::string_view pattern, const std::string& directory) {
  for (std::string start = parent_path(pattern); !start.empty(); start = parent_path(start)) {
    if (matches(start, directory)) return true;
  }
  return false;
}

void add_matches(int directory, const std::string& path, const std::vector<std::string>& patterns,
                 bool takes_all, std::map<std::string, struct stat>& found) {
  check_depth(static_cast<int>(std::ranges::count(path, '/')), path);
  for (const std::string& name : list_directory(directory)) {
    const std::string inner = join_path(path, name);
    const bool is_taken = takes_all || std::ranges::any_of(patterns, [&](const std::string& p) {
                            return matches(p, inner);
                          });
    if (!is_taken && std::ranges::none_of(patterns, [&](const std::string& p) {
          return may_match_within(p, inner);
        }))
      continue;
    if (const std::optional<struct stat> status = status_at(directory, name); status && is_taken)
      found[inner] = *status;
    if (found.size() > kMostMatches)
      throw Error(format("more than {} paths match", kMostMatches), "match fewer");
    if (const Fd child = descend(directory, name); child && !is_withheld(child.get()))
      add_matches(child.get(), inner, patterns, is_taken, found);
  }
}

// Rewrites "[é]" as "é", because fnmatch would match any one of that character's bytes.
std::string for_fnmatch(std::string_view pattern) {
  std::string bytewise;
  while (!pattern.empty()) {
    const size_t inner = pattern[0] == '[' ? first_character_size(pattern.substr(1)) : 0;
    if (inner > 1 && pattern.substr(1 + inner).starts_with(']')) {
      bytewise += pattern.substr(1, inner);
      pattern.remove_prefix(inner + 2);
    } else {
      const std::string_view plain = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
      bytewise += plain;
      pattern.remove_prefix(plain.size());
    }
  }
  return bytewise;
}

}  // namespace

// There is no backtracking, so no pattern is slow.
bool matches_names(const std::vector<std::string>& parts, const std::vector<std::string>& names,
                   int fnmatch_flags) {
  // reached[n] says whether the parts so far can match exactly the first n names.
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const std::string& part : parts) {
    if (part == "**") {
      std::fill(std::ranges::find(reached, true), reached.end(), true);
      continue;
    }
    for (size_t n = names.size(); n > 0; --n)
      reached[n] =
          reached[n - 1] && fnmatch(part.c_str(), names[n - 1].c_str(), fnmatch_flags) == 0;
    reached[0] = false;
  }
  return reached.back();
}

bool matches(std::string_view pattern, std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(pattern, '/')) parts.push_back(for_fnmatch(part));
  if (!parts.empty() && parts.back() == "**") parts.emplace_back("*");
  const std::vector<std::string_view> names = split(path, '/');
  return matches_names(parts, {names.begin(), names.end()});
}

bool matches_name(std::string_view pattern, std::string_view name) {
  return fnmatch(for_fnmatch(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

void refuse_look_alikes(std::string_view pattern) {
  for (const std::string_view name : split(pattern, '/')) {
    const std::optional<LookAlike> first = leading_look_alike(name);
    const std::optional<LookAlike> found = first ? first : trailing_look_alike(name);
    if (!found) continue;
    throw Error(format("\"{}\": a name in it {} with {}", pattern, first ? "begins" : "ends",
                       found->description),
                "type the pattern again without it; to mean the character itself, put it in [ ]");
  }
}

void refuse_foreign_syntax(std::string_view pattern) {
  const auto refuse = [&](const char* cause, const char* cure) {
    throw Error(format("\"{}\": {}", pattern, cause),
                format("{}; to mean the character itself, put it in [ ]", cure));
  };
  refuse_look_alikes(pattern);
  if (trim(pattern) != pattern) refuse("a space at its edge is part of the name", "take it off");
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (c == ',') refuse("a pattern is not a list", "give each as a pattern of its own");
    if (c == '$') refuse("variables are not expanded", "write the path out, or begin it with ~/");
    if (c == '[') at = std::min(pattern.find(']', at + 2), pattern.size());
    if (c != '\\') continue;
    ++at;
    if (std::string_view("?[]\\,$! ").find(pattern.substr(at, 1)) == std::string_view::npos)
      refuse("a backslash does not part names", "write /");
  }
}

std::string as_pattern(const std::string& path) {
  std::string pattern;
  for (size_t at = 0; at < path.size();) {
    const std::string_view rest = std::string_view(path).substr(at);
    const std::string_view character = rest.substr(0, first_character_size(rest));
    const bool begins_name = at == 0 || path[at - 1] == '/';
    at += character.size();
    const bool is_at_edge = begins_name || at == path.size() || path[at] == '/';
    if (std::string_view("?[\\,$").find(character) != std::string_view::npos) pattern += '\\';
    if (character == "*" || (is_at_edge && leading_look_alike(character))) {
      pattern += format("[{}]", character);
    } else {
      pattern += character;
    }
  }
  return pattern;
}

std::map<std::string, struct stat> find_matches(int directory,
                                                const std::vector<std::string>& patterns) {
  std::map<std::string, struct stat> found;
  add_matches(directory, "", patterns, false, found);
  return found;
}

}  // namespace stockade
