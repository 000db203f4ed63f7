#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/value.h"
#include "policies/network/target.h"

namespace stockade::policies {

// A request's path in each of the ways that a server might read it. Servers differ in how often
// they decode escapes, and in what they make of backslashes and ";" parameters.
class RequestPath {
 public:
  using Segments = std::vector<std::string>;

  explicit RequestPath(std::string_view target);

  // Returns whether some reading has "." or ".." or a control character, or the path is malformed.
  bool is_ambiguous() const { return is_ambiguous_; }
  // Returns whether every reading matches the pattern.
  bool surely_matches(const std::string& pattern) const;
  // Returns whether any reading matches the pattern, ignoring case.
  bool may_match(const std::string& pattern) const;

 private:
  std::vector<Segments> readings_;
  bool is_ambiguous_ = false;
};

// An entry of network.rules: some requests to some hosts. A list without a value stands for all
// methods or paths, and an empty list for none.
struct Rule {
  Target host;
  std::optional<std::set<std::string>> methods;
  std::optional<std::set<std::string>> paths;
  bool ask = false;
  // If set, the rule is about git's pushes alone, and these are the patterns of their branches.
  std::optional<std::set<std::string>> push;

  static Rule from(const Value& value);  // A table, or HOST:BRANCHES as --push takes it.
  Value to_value() const;

  // Returns whether the rule covers the request. When in doubt, a rule that asks covers the
  // request, and a rule that allows does not.
  bool matches(const std::string& method, const RequestPath& path) const;
  // Returns whether `push` lists a full ref's name. "*" matches across slashes, as in a refspec.
  bool lists_ref(const std::string& ref) const;
  bool operator<(const Rule& other) const {
    return std::tie(host, methods, paths, ask, push) <
           std::tie(other.host, other.methods, other.paths, other.ask, other.push);
  }
};

}  // namespace stockade::policies
