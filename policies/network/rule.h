#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/value.h"
#include "policies/network/target.h"

namespace stockade::policies {

// A request's path, in each way that a server may read it: as written, and with its escapes undone.
class RequestPath {
 public:
  using Segments = std::vector<std::string>;

  explicit RequestPath(std::string_view target);

  // It has "." or "..", or a control character, in some reading.
  bool is_ambiguous() const { return is_ambiguous_; }
  bool surely_matches(const std::string& pattern) const;
  bool may_match(const std::string& pattern) const;

 private:
  std::vector<Segments> readings_;
  bool is_ambiguous_ = false;
};

// Some requests to some hosts. A list that is left out stands for all; an empty one for none.
struct Rule {
  Target host;
  std::optional<std::set<std::string>> methods;
  std::optional<std::set<std::string>> paths;
  bool ask = false;

  static Rule from(const Value& value);
  Value to_value() const;

  // A rule that asks is slow to let a request by, and one that grants is slow to take it.
  bool matches(const std::string& method, const RequestPath& path) const;
  bool operator<(const Rule& other) const {
    return std::tie(host, methods, paths, ask) <
           std::tie(other.host, other.methods, other.paths, other.ask);
  }
};

}  // namespace stockade::policies
