#pragma once

#include <cstdint>

namespace stockade::lab {

// A 95% confidence interval.
struct Interval {
  double low;
  double high;
};

// Returns Clopper and Pearson's exact interval for a success rate.
Interval rate_interval(uint64_t passed, uint64_t cases);

// Counts of the cases that two versions both ran, by which of the versions passed.
struct Pairs {
  uint64_t both = 0;
  uint64_t only_first = 0;
  uint64_t only_second = 0;
  uint64_t neither = 0;

  uint64_t count() const { return both + only_first + only_second + neither; }
  double gain() const;             // The second's success rate, less the first's.
  Interval gain_interval() const;  // Newcombe's, from Wilson scores.
  // The p-values of McNemar's exact test: two-sided, and one-sided for the second being better.
  double p_of_difference() const;
  double p_of_gain() const;
};

}  // namespace stockade::lab
