#include "cli/review/turns_output.h"

#include <algorithm>
#include <span>

#include "base/path.h"
#include "base/text.h"

namespace stockade::cli {
namespace {

constexpr size_t kMostShownOfTurn = 20;

std::string turn_line(std::string_view label, const std::string& text) {
  return format("  {:<10}{}\n", label, printable(text));
}

std::string line_of_names(std::string_view label, const std::vector<std::string>& names) {
  if (names.empty()) return {};
  const size_t shown = std::min(names.size(), kMostShownOfTurn);
  return turn_line(label,
                   join(std::span(names).first(shown), ", ") +
                       (shown < names.size() ? format(" and {} more", names.size() - shown) : ""));
}

}  // namespace

std::string turns_text(const engine::TurnList& list) {
  std::string text;
  for (const engine::TurnSummary& turn : list.turns) {
    const std::string second = turn.time.substr(0, turn.time.find('.'));
    text += format("turn {}  {}Z  {}\n", turn.number, second,
                   turn.cost ? format("${:.4f}", *turn.cost) : "cost unknown");
    if (turn.error) text += turn_line("not kept", *turn.error);
    const size_t shown = std::min(turn.changes.size(), kMostShownOfTurn);
    for (const auto& [path, verb] : std::span(turn.changes).first(shown))
      text += turn_line(verb, path);
    if (shown < turn.changes.size())
      text += turn_line("", format("and {} more changes", turn.changes.size() - shown));
    std::vector<std::string> programs;
    programs.reserve(turn.programs.size());
    for (const std::string& path : turn.programs) programs.push_back(base_name(path));
    text += line_of_names("ran", programs) + line_of_names("reached", turn.hosts);
  }
  return text;
}

}  // namespace stockade::cli
