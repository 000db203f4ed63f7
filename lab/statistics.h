#pragma once

#include <cstdint>

namespace stockade::lab {

// Every interval here is of 95%.
struct Interval {
  double low;
  double high;
};

// Clopper and Pearson's exact interval.
Interval rate_interval(uint64_t passed, uint64_t cases);

// How two versions did on the same cases.
struct Pairs {
  uint64_t both = 0;
  uint64_t only_first = 0;
  uint64_t only_second = 0;
  uint64_t neither = 0;

  uint64_t count() const { return both + only_first + only_second + neither; }
  double gain() const;             // The second's success rate, less the first's.
  Interval gain_interval() const;  // Newcombe's, from Wilson scores.
  // McNemar's exact test: that the two differ, and that the second is better.
  double p_of_difference() const;
  double p_of_gain() const;
};

}  // namespace stockade::lab
