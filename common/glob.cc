#include "common/glob.h"

#include <fnmatch.h>

#include <algorithm>

#include "common/error.h"
#include "common/path.h"
#include "common/strangers.h"
#include "common/text.h"
#include "common/tree.h"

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

}  // namespace

// Tracks every count of names that the pattern so far can have taken, so no pattern is slow.
bool matches(std::string_view pattern, std::string_view path) {
  const std::vector<std::string_view> parts = split(pattern, '/');
  const std::vector<std::string_view> names = split(path, '/');
  std::vector<bool> taken(names.size() + 1);
  taken[0] = true;
  for (const std::string_view& part : parts) {
    std::vector<bool> next(taken.size());
    bool any_fewer = false;
    for (size_t count = 0; count <= names.size(); ++count) {
      if (part == "**") {
        next[count] = any_fewer || (taken[count] && &part != &parts.back());
        any_fewer = any_fewer || taken[count];
      } else if (count > 0 && taken[count - 1]) {
        next[count] =
            fnmatch(std::string(part).c_str(), std::string(names[count - 1]).c_str(), 0) == 0;
      }
    }
    taken = std::move(next);
  }
  return taken.back();
}

void refuse_foreign_syntax(std::string_view pattern) {
  const auto refuse = [&](const char* cause, const char* cure) {
    throw Error(format("\"{}\": {}", pattern, cause),
                format("{}; to mean the character itself, put it in [ ]", cure));
  };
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
  for (const char c : path) {
    if (std::string_view("?[\\,$").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c == '*' ? "[*]" : std::string{c};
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
