#include "runtime/progress.h"

#include <cstdio>

#include "base/format.h"
#include "base/text.h"

namespace stockade::runtime {
namespace {

constexpr size_t kLinesAtEachEnd = 8;
constexpr size_t kLongestLine = 240;

bool& is_silent() {
  static bool silent = false;
  return silent;
}

}  // namespace

void show(std::string_view lead, std::string_view text) {
  if (is_silent()) return;
  const std::vector<std::string_view> lines = split(text, '\n');
  std::string shown;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (index < kLinesAtEachEnd || index + kLinesAtEachEnd >= lines.size()) {
      shown += format("{}{}\n", lead, printable(lines[index].substr(0, kLongestLine)));
    } else if (index == kLinesAtEachEnd) {
      shown += format("{}...\n", lead);
    }
  }
  std::fputs(shown.c_str(), stderr);  // A failure to print must not stop the work.
}

void silence_progress() {
  is_silent() = true;
}

}  // namespace stockade::runtime
