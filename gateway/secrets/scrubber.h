#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stockade::gateway {

// Puts asterisks over each secret in a stream, however the stream is cut into pieces. The stream's
// length does not change.
class Scrubber {
 public:
  // Bytes that may begin a secret are held back until the next bytes settle it. That would stall a
  // WebSocket whose message ends so, and so a match of up to `most_unheld` bytes is passed on.
  explicit Scrubber(std::vector<std::string> secrets = {}, size_t most_unheld = 0)
      : secrets_(std::move(secrets)), most_unheld_(most_unheld) {}

  bool is_idle() const { return secrets_.empty(); }
  // pass() returns what can be passed on now, and finish() returns what was still held back.
  std::string pass(std::string bytes);
  std::string finish();
  // Scrubs a complete text, apart from the stream.
  std::string whole(std::string text) const;

 private:
  std::vector<std::string> secrets_;
  size_t most_unheld_;
  std::string tail_;  // The last bytes received, if they may begin a secret.
  std::string held_;  // The part of `tail_` that has not been passed on, scrubbed.
};

}  // namespace stockade::gateway
