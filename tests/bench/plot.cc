// Each figure as a share of its target.

#include "tests/bench/bench.h"

namespace stockade::test {

std::string plot(const std::vector<Score>& scores) {
  constexpr int kLeft = 190;
  constexpr int kTarget = 170;  // Wide.
  constexpr int kRow = 24;
  std::string rows;
  int top = 30;
  for (const Score& score : scores) {
    const double width = score.target > 0   ? std::min(1.8, score.figure / score.target) * kTarget
                         : score.figure > 0 ? 1.8 * kTarget
                                            : 0;
    rows += format(
        R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text><rect x="{3}" y="{4}" width="{5:.0f}" height="16" fill="{6}"/><text x="{7}" y="{1}">{8:.2f} {9}</text>)"
        "\n",
        kLeft - 8, top + 13, score.work, kLeft, top, width,
        score.figure <= score.target ? "#3b7ea1" : "#d9822b", kLeft + (2 * kTarget) - 20,
        score.figure, score.against);
    top += kRow;
  }
  return format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{0}" font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="780" height="{0}" fill="white"/>)"
      "\n{1}"
      R"(<path d="M{2} 24V{0}" stroke="black" stroke-dasharray="3"/><text x="{2}" y="18" text-anchor="middle">target; shorter is better</text>)"
      "\n</svg>\n",
      top + 6, rows, kLeft + kTarget);
}

}  // namespace stockade::test
