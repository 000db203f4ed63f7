#pragma once

#include <cstdint>
#include <functional>

#include "gateway/io/fiber.h"
#include "policies/policy.h"

namespace stockade::gateway {

// An amount of model use, in tokens and in dollars.
struct Spend {
  uint64_t tokens = 0;
  double cost = 0;
};

// Enforces the task's limits on tokens and cost. A call's worst case is reserved before the call is
// sent, so concurrent calls cannot pass a limit together.
class Meter {
 public:
  // The range of output tokens that a call can work with, and what each amount could spend.
  struct Demand {
    std::function<Spend(uint64_t output)> worst_case;  // Never falls as `output` grows.
    uint64_t least_output;
    uint64_t most_output;
  };
  // The output tokens that a call may ask for. Give `reserved` to settle() when the call ends.
  struct Allowance {
    uint64_t output = 0;
    Spend reserved;
    const char* exhausted = nullptr;  // The limit that leaves no room. Nothing is then reserved.
  };

  explicit Meter(const policies::Limits& limits) : limits_(limits) {}

  bool has_ceiling() const { return limits_.tokens || limits_.cost; }
  // Reserves the most output that fits. If not all of it fits, it first waits for the calls in
  // flight.
  Allowance reserve(const Demand& demand);
  // Replaces a reservation with what was used. Returns null, or the name of a limit that has been
  // passed because a provider reported more than was reserved.
  const char* settle(const Spend& reserved, const Spend& used);

  // A share of the memory for request bodies, which are read whole. The constructor waits for room.
  class Buffer {
   public:
    Buffer(Meter& meter, uint64_t size);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { shrink_to(0); }
    void shrink_to(uint64_t size);

   private:
    Meter& meter_;
    uint64_t size_;
  };

 private:
  const char* limit_passed_by(const Spend& more) const;

  const policies::Limits& limits_;
  Spend committed_;  // Used, or set aside.
  size_t in_flight_ = 0;
  uint64_t buffered_ = 0;
  WaitQueue freed_;
};

}  // namespace stockade::gateway
