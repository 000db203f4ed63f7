#include "cli/agent/question_text.h"

#include <re2/re2.h>

#include "base/os/host_program.h"
#include "base/os/sibling_program.h"
#include "base/text.h"
#include "engine/agents/project_settings.h"

namespace stockade::cli {
namespace {

// The task chooses part of this text. "#" would begin a command of tmux's, and ";" another field.
std::string brief_question(const protocol::Question& question) {
  constexpr size_t kLongest = 80;
  static const RE2 special(R"([^\w .,:/()*-])", RE2::Latin1);
  std::string target = question.target.substr(0, kLongest);
  RE2::GlobalReplace(&target, special, "?");
  return format("Stockade: press Ctrl-] to answer about {}", target);
}

}  // namespace

std::string notify_of_question(const protocol::Question& question, const Caller& caller) {
  const std::string text = brief_question(question);
  if (!environment_variable("TMUX").empty())
    run_quietly({"tmux", "display-message", "-d", "15000", text}, whole_environment(), caller);
  const bool is_vte = !environment_variable("VTE_VERSION").empty() ||
                      environment_variable("TERM").starts_with("rxvt");
  return format("\a\x1b]{};{}\a", is_vte ? "777;notify;Stockade" : "9", text);
}

std::string question_title(const protocol::Question& question) {
  return format("\x1b]2;{}\a", brief_question(question));
}

std::string menu_screen(const std::string& task, const std::optional<protocol::Question>& question,
                        const std::string& news) {
  std::vector<std::string> lines = {format("\x1b[1mStockade\x1b[0m, task {}", task), ""};
  if (!news.empty()) lines.insert(lines.end(), {printable(news), ""});
  if (question) {
    const bool is_once = is_among(question->kind, "request push tool");
    lines.insert(
        lines.end(),
        {question->kind == "private" ? "The task has opened a private file, and asks to send to"
                                     : "The task asks for",
         format("  \x1b[1m{}\x1b[0m", printable(question->target)), "",
         is_once ? "  y       allow it once" : "  y       allow it in this session"});
    if (engine::can_be_saved(*question))
      lines.emplace_back("  a       always allow it in this project");
    lines.insert(lines.end(), {"  n       deny it", ""});
  } else {
    lines.insert(
        lines.end(),
        {format("No question is open. For more, from another terminal: stockade grant {} --help",
                task),
         ""});
  }
  lines.insert(lines.end(), {"  d       detach, and leave the agent running",
                             "  Ctrl-]  send Ctrl-] to the agent", "  Esc     go back"});
  return format("\x1b[0m\x0f\x1b(B\x1b[H\x1b[2J{}\r\n", join(lines, "\r\n"));
}

}  // namespace stockade::cli
