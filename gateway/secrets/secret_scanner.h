#pragma once

#include <string>
#include <vector>

#include "base/value.h"

namespace stockade::gateway {

// Looks through what is about to go to a provider for secrets: those that the gateway knows, and
// anything shaped like a well-known kind. It stops accidents; an encoding gets past it.
class Screen {
 public:
  // What has `mark` in it is a placeholder.
  Screen(std::vector<std::string> known, std::string mark)
      : known_(std::move(known)), mark_(std::move(mark)) {}

  // Throws a Refusal that names the kind, and never the text.
  void check(const Value& document) const;

 private:
  void check_text(std::string_view text) const;

  std::vector<std::string> known_;
  std::string mark_;
};

}  // namespace stockade::gateway
