#pragma once

#include <cstdint>
#include <functional>

#include "gateway/io/fiber.h"
#include "policies/policy.h"

namespace stockade::gateway {

struct Spend {
  uint64_t tokens = 0;
  double cost = 0;
};

// The task's ceilings on tokens and cost. A call's worst case is set aside before it goes, so calls
// at the same time cannot overshoot together.
class Meter {
 public:
  struct Wish {
    std::function<Spend(uint64_t output)> worst_case;  // It grows with the output.
    uint64_t least_output;
    uint64_t most_output;
  };
  struct Allowance {
    uint64_t output = 0;
    Spend reserved;
    const char* exhausted = nullptr;  // The limit that leaves no room. Nothing is then reserved.
  };

  explicit Meter(const policies::Limits& limits) : limits_(limits) {}

  bool has_ceiling() const { return limits_.tokens || limits_.cost; }
  // What does not fit waits for the calls in flight, and then takes the most output that does.
  Allowance reserve(const Wish& wish);
  // Returns the limit that has been passed, if a provider has reported more than it could use.
  const char* settle(const Spend& reserved, const Spend& used);

  // Requests are read whole, so only a few may be in memory at once.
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
  Signal freed_;
};

}  // namespace stockade::gateway
