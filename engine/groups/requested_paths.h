#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

// Decides which of the host's paths a compose file may name: those in its own folder, and those
// within a grant of the caller's. A link counts as what it leads to.
class RequestedPaths {
 public:
  // Takes from `files` each grant that has no place inside. With `is_trusted`, all is granted.
  RequestedPaths(const Context& context, const std::string& folder, policies::FilePolicy& files,
                 bool is_trusted);

  std::string real(const std::string& path) const;  // Even if its last names are missing.
  // Returns the refusal, which begins with `key`, unless the path may be read.
  std::optional<Error> refusal(const std::string& path, const std::string& key) const;
  bool may_write(const std::string& path) const;

 private:
  bool is_in_folder(const std::string& real_path) const;

  const Caller& caller_;
  std::string folder_;
  std::vector<std::string> readable_;
  std::vector<std::string> writable_;
  bool is_trusted_;
  std::function<bool(const std::string&)> is_hidden_;
};

}  // namespace stockade::engine
