#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace stockade::gateway {

// Scans what is about to go to a provider for the task's own secrets, and for text shaped like a
// well-known kind of secret. It stops accidents only: encoded text gets past it.
class SecretScanner {
 public:
  // Text that contains `mark` is a placeholder, and no secret.
  SecretScanner(std::vector<std::string> known, std::string mark)
      : known_(std::move(known)), mark_(std::move(mark)) {}

  // Throws a Refusal that names the kind of secret found, and never quotes it.
  void check(const Value& document) const;

 private:
  void check_text(std::string_view text) const;

  std::vector<std::string> known_;
  std::string mark_;
};

}  // namespace stockade::gateway
