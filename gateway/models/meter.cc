#include "gateway/models/meter.h"

#include <algorithm>

namespace stockade::gateway {

const char* Meter::limit_passed_by(const Spend& total) const {
  constexpr double kRounding = 1e-9;
  if (limits_.tokens && total.tokens > *limits_.tokens) return "tokens";
  if (limits_.cost && total.cost > *limits_.cost + kRounding) return "cost";
  return nullptr;
}

// Returns the most output for which `share` such calls would fit, and at least the demand's least.
uint64_t Meter::most_output_within(const Demand& demand, int share) const {
  uint64_t fits = demand.least_output;
  for (uint64_t too_much = demand.most_output + 1; too_much > fits + 1;) {
    const uint64_t middle = fits + ((too_much - fits) / 2);
    const Spend one = demand.worst_case(middle);
    if (has_room_for({one.tokens * share, one.cost * share})) {
      fits = middle;
    } else {
      too_much = middle;
    }
  }
  return fits;
}

Meter::Allowance Meter::reserve(const Demand& demand) {
  const uint64_t ample = std::clamp(kAmpleOutput, demand.least_output, demand.most_output);
  while (in_flight_ > 0 && !has_room_for(demand.worst_case(ample))) freed_.wait();
  if (!exhausted_)
    exhausted_ = limit_passed_by(used_ + reserved_ + demand.worst_case(demand.least_output));
  if (exhausted_) return {.exhausted = exhausted_};
  uint64_t output = most_output_within(demand, 1);
  if (in_flight_ > 0 || output < demand.most_output)
    output = std::min(output, std::max(ample, most_output_within(demand, 2)));
  const Spend reserved = demand.worst_case(output);
  reserved_ = reserved_ + reserved;
  ++in_flight_;
  return {output, reserved};
}

const char* Meter::settle(const Spend& reserved, const Spend& used) {
  used_ = used_ + used;
  reserved_ = --in_flight_ == 0 ? Spend() : reserved_ - reserved;
  freed_.notify();
  if (const char* limit = limit_passed_by(used_)) return exhausted_ = limit;
  return nullptr;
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
