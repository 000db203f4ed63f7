#pragma once

#include <cstdint>
#include <functional>

#include "gateway/io/fiber.h"
#include "gateway/models/usage.h"
#include "policies/policy.h"

namespace stockade::gateway {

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

  static constexpr uint64_t kAmpleOutput = 8192;  // Few replies are longer.

  explicit Meter(const policies::Limits& limits) : limits_(limits) {}

  bool has_ceiling() const { return limits_.tokens || limits_.cost; }
  bool is_exhausted() const { return exhausted_ != nullptr; }
  bool limits_cost() const { return limits_.cost.has_value(); }
  bool has_room_for(const Spend& more) const { return !limit_passed_by(used_ + reserved_ + more); }
  // The same, if the calls in flight were to use nothing.
  bool will_have_room_for(const Spend& more) const { return !limit_passed_by(used_ + more); }

  // Reserves room for the output that is wanted, or for less if that would leave none for other
  // calls. Waits for the calls in flight if too little fits. Once a call has found no room, no
  // later call gets any.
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
  const char* limit_passed_by(const Spend& total) const;
  uint64_t most_output_within(const Demand& demand, int share) const;

  const policies::Limits& limits_;
  Spend used_;
  Spend reserved_;
  const char* exhausted_ = nullptr;
  size_t in_flight_ = 0;
  uint64_t buffered_ = 0;
  WaitQueue freed_;
};

}  // namespace stockade::gateway
