#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <set>
#include <string>

#include "gateway/models/input_size.h"

namespace stockade::gateway {

// A request's input tokens, as far as they are known before it is sent.
struct InputBound {
  uint64_t repeated = 0;   // Reported for an earlier request that this one extends.
  bool is_cached = false;  // That one used the cache just now, and no setting has changed.
  uint64_t likely_new = 0;
  uint64_t most = 0;
  std::string uncounted;  // Names input that `most` does not bound.
};

// What has been reported of the task's latest calls to one model. A request that extends an earlier
// one has at most that one's input, and a token for each new byte.
class CallHistory {
 public:
  InputBound bound_of(const InputSize& size) const;
  void note_input(const InputSize& size, const policies::Tokens& tokens);

  // An account's own settings can choose a dearer tier than a request asks for.
  const std::set<std::string>& tiers() const { return tiers_; }
  void note_tiers(const std::set<std::string>& names) {
    tiers_ = names;
  }  // Of a call that asked for none.

 private:
  struct Call {
    uint64_t settings;
    std::set<uint64_t> preamble;
    size_t messages;
    uint64_t digest;  // Of all the messages.
    uint64_t tokens;
    std::chrono::steady_clock::time_point cached_until;
  };

  std::deque<Call> calls_;
  std::set<std::string> tiers_;
};

}  // namespace stockade::gateway
