#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stockade::gateway {

// Puts asterisks over each secret in a stream, however it is cut up. Its length does not change.
class Scrubber {
 public:
  // Bytes that may be the start of a secret are held back until that is known. A stream whose
  // messages can end anywhere would stall on that, so it lets up to `most_unheld` go.
  explicit Scrubber(std::vector<std::string> secrets = {}, size_t most_unheld = 0)
      : secrets_(std::move(secrets)), most_unheld_(most_unheld) {}

  bool is_idle() const { return secrets_.empty(); }
  std::string pass(std::string bytes);
  std::string finish();
  std::string whole(std::string text) const;

 private:
  std::vector<std::string> secrets_;
  size_t most_unheld_;
  std::string tail_;  // What may begin a secret, as it came.
  std::string held_;  // The end of that which has not been passed on, as it will go.
};

}  // namespace stockade::gateway
