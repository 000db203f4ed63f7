#include "gateway/models/meter.h"

namespace stockade::gateway {

const char* Meter::limit_passed_by(const Spend& more) const {
  constexpr double kRounding = 1e-12;
  if (limits_.tokens && committed_.tokens + more.tokens > *limits_.tokens) return "tokens";
  if (limits_.cost && committed_.cost + more.cost > *limits_.cost + kRounding) return "cost";
  return nullptr;
}

Meter::Allowance Meter::reserve(const Demand& demand) {
  while (in_flight_ > 0 && limit_passed_by(demand.worst_case(demand.most_output))) freed_.wait();
  if (const char* limit = limit_passed_by(demand.worst_case(demand.least_output)))
    return {.exhausted = limit};
  uint64_t fits = demand.least_output;
  for (uint64_t too_much = demand.most_output + 1; too_much > fits + 1;) {
    const uint64_t middle = fits + ((too_much - fits) / 2);
    if (limit_passed_by(demand.worst_case(middle))) {
      too_much = middle;
    } else {
      fits = middle;
    }
  }
  const Spend reserved = demand.worst_case(fits);
  committed_ = {committed_.tokens + reserved.tokens, committed_.cost + reserved.cost};
  ++in_flight_;
  return {fits, reserved};
}

const char* Meter::settle(const Spend& reserved, const Spend& used) {
  committed_ = {committed_.tokens - reserved.tokens + used.tokens,
                committed_.cost - reserved.cost + used.cost};
  --in_flight_;
  freed_.notify();
  return in_flight_ == 0 ? limit_passed_by({}) : nullptr;
}

Meter::Buffer::Buffer(Meter& meter, uint64_t size) : meter_(meter), size_(size) {
  constexpr uint64_t kMostBuffered = 128 << 20;
  while (meter.buffered_ + size > kMostBuffered) meter.freed_.wait();
  meter.buffered_ += size;
}

void Meter::Buffer::shrink_to(uint64_t size) {
  meter_.buffered_ -= size_ - size;
  size_ = size;
  meter_.freed_.notify();
}

}  // namespace stockade::gateway
