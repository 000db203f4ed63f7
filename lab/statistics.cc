#include "lab/statistics.h"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>
#include <cmath>

namespace stockade::lab {
namespace {

constexpr double kTail = 0.025;
constexpr double kNormalQuantile = 1.959963984540054;

Interval wilson(double rate, double cases) {
  const double z2 = kNormalQuantile * kNormalQuantile;
  const double centre = (2 * cases * rate) + z2;
  const double reach = kNormalQuantile * std::sqrt(z2 + (4 * cases * rate * (1 - rate)));
  return {(centre - reach) / (2 * (cases + z2)), (centre + reach) / (2 * (cases + z2))};
}

// Returns the chance of at least `heads` heads in heads + tails tosses of a fair coin.
double binomial_tail(uint64_t heads, uint64_t tails) {
  return heads == 0
             ? 1
             : boost::math::ibeta(static_cast<double>(heads), static_cast<double>(tails + 1), 0.5);
}

}  // namespace

Interval rate_interval(uint64_t passed, uint64_t cases) {
  const auto yes = static_cast<double>(passed);
  const auto no = static_cast<double>(cases - passed);
  return {passed == 0 ? 0 : boost::math::ibeta_inv(yes, no + 1, kTail),
          passed == cases ? 1 : boost::math::ibeta_inv(yes + 1, no, 1 - kTail)};
}

double Pairs::gain() const {
  return count() == 0 ? 0
                      : (static_cast<double>(only_second) - static_cast<double>(only_first)) /
                            static_cast<double>(count());
}

// Method 10 of Statistics in Medicine 17 (1998), pages 2635 to 2650.
Interval Pairs::gain_interval() const {
  if (count() == 0) return {-1, 1};
  const auto real = [](uint64_t number) { return static_cast<double>(number); };
  const double cases = real(count());
  const double first = real(both + only_first) / cases;
  const double second = real(both + only_second) / cases;
  const double spread = cases * cases * std::sqrt(first * (1 - first) * second * (1 - second));
  double agreement = real(both * neither) - real(only_first * only_second);
  if (agreement > 0) agreement = std::max(0.0, agreement - (cases / 2));
  const double correlation = spread == 0 ? 0 : agreement / spread;
  const auto joined = [&](double one, double other) {
    return std::sqrt(
        std::max(0.0, (one * one) - (2 * correlation * one * other) + (other * other)));
  };
  const Interval of_first = wilson(first, cases);
  const Interval of_second = wilson(second, cases);
  return {gain() - joined(second - of_second.low, of_first.high - first),
          gain() + joined(of_second.high - second, first - of_first.low)};
}

double Pairs::p_of_difference() const {
  return std::min(
      1.0, 2 * binomial_tail(std::max(only_first, only_second), std::min(only_first, only_second)));
}

double Pairs::p_of_gain() const {
  return binomial_tail(only_second, only_first);
}

}  // namespace stockade::lab
