#include "lab/progress.h"

#include <unistd.h>

#include <tuple>

#include "base/format.h"

namespace stockade::lab {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar(std::string title, size_t total, bool quiet)
    : title_(std::move(title)), total_(total), is_shown_(!quiet && isatty(STDERR_FILENO)) {}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::ignore = write(STDERR_FILENO, kClearLine.data(), kClearLine.size());
}

void ProgressBar::show(size_t done, size_t passed, const std::string& cost) const {
  constexpr size_t kWidth = 20;
  if (!is_shown_) return;
  const std::string line =
      format("{}{} [{:<{}}] {}/{}, {} passed, {}", kClearLine, title_,
             std::string(kWidth * done / total_, '#'), kWidth, done, total_, passed, cost);
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace stockade::lab
