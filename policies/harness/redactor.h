#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace re2 {
class RE2;
}

namespace stockade::policies {

// Replaces with kMark whatever a harness's [redact] table names: patterns, secrets, the values of
// certain keys, and the lines of certain files.
class Redactor {
 public:
  static constexpr const char* kMark = "[REDACTED]";

  explicit Redactor(const Value& settings);
  ~Redactor();

  // Reads the files beneath `directory` that redact.paths matches. From then on, their lines are
  // redacted wherever they appear.
  void learn_files(const std::string& directory);
  // Returns whether learn_files() read this file.
  bool covers_file(const std::string& real_path) const { return files_.contains(real_path); }

  // Returns true if there is nothing to redact.
  bool is_idle() const { return patterns_.empty() && !keyed_ && literals_.empty(); }
  std::string text(std::string plain) const;
  // Redacts every string in a value. Members whose keys are in `spared_keys`, a list that is
  // separated by spaces, are left alone.
  Value value(const Value& plain, std::string_view spared_keys = {}) const;

 private:
  std::vector<std::string> paths_;
  std::set<std::string> keys_;
  std::unique_ptr<re2::RE2> keyed_;
  std::vector<std::unique_ptr<re2::RE2>> patterns_;
  std::set<std::string, std::greater<>> literals_;  // Sorted so that a text precedes its prefixes.
  std::set<std::string> files_;
};

}  // namespace stockade::policies
