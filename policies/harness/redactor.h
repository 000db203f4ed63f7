#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/value.h"

namespace re2 {
class RE2;
}

namespace stockade::policies {

// Takes out of text what a harness's [redact] names.
class Redactor {
 public:
  static constexpr const char* kMark = "[REDACTED]";

  explicit Redactor(const Value& settings);
  ~Redactor();

  // Reads the files of `paths`, whose lines are from then on redacted wherever they turn up.
  void learn_files(const std::string& directory);
  bool covers_file(const std::string& real_path) const { return files_.contains(real_path); }

  bool is_idle() const { return patterns_.empty() && !keyed_ && literals_.empty(); }
  std::string text(std::string plain) const;
  Value value(const Value& plain, std::string_view spared_keys = {}) const;

 private:
  std::vector<std::string> paths_;
  std::set<std::string> keys_;
  std::unique_ptr<re2::RE2> keyed_;
  std::vector<std::unique_ptr<re2::RE2>> patterns_;
  std::set<std::string, std::greater<>> literals_;  // One comes before any that it begins with.
  std::set<std::string> files_;
};

}  // namespace stockade::policies
