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

  static Rule from(const Value& value);
  Value to_value() const;

  // Returns whether the rule covers the request. When in doubt, a rule that asks covers the
  // request, and a rule that allows does not.
  bool matches(const std::string& method, const RequestPath& path) const;
  bool operator<(const Rule& other) const {
    return std::tie(host, methods, paths, ask) <
           std::tie(other.host, other.methods, other.paths, other.ask);
  }
};

}  // namespace stockade::policies
