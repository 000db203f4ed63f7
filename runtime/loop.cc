#include "runtime/loop.h"

#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "runtime/shell_tool.h"

namespace stockade {
namespace {

constexpr const char* kBriefing =
    "You work in a sandbox, in the directory of a project. Use the shell tool to look at it, "
    "change it and test it. When the work is done, reply with a short summary and call no tool.";

void show(std::string_view lead, std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    write_all(STDERR_FILENO, format("{}{}\n", lead, printable(line)));
  }
}

// A call that makes no sense is the model's to correct, so it is told rather than stopped.
std::string carry_out(const ToolCall& call, std::chrono::milliseconds patience) {
  if (call.name != shell_tool().name) return format("error: there is no tool \"{}\"", call.name);
  std::string command;
  try {
    command = parse_json(call.arguments, "arguments")["command"].text();
  } catch (const Error& error) {
    return format("error: the arguments must be {{\"command\": \"...\"}}: {}", error.what());
  }
  if (command.find('\0') != std::string::npos) return "error: a command cannot hold a NUL";
  show("$ ", command);
  try {
    return run_shell(command, patience);
  } catch (const Error& error) {
    return format("error: {}", error.what());
  }
}

}  // namespace

std::optional<std::string> run_agent(const Assignment& assignment) {
  Chat chat(assignment.server, {shell_tool()});
  chat.say("system", kBriefing);
  chat.say("user", assignment.instructions);
  for (int turn = 0; turn < assignment.max_turns; ++turn) {
    const Reply reply = chat.next();
    if (reply.calls.empty() && !reply.was_cut_short) return reply.text;
    show("", reply.text);
    if (reply.calls.empty()) chat.say("user", "Your reply was cut short. Go on, more briefly.");
    for (const ToolCall& call : reply.calls) {
      const std::string result = carry_out(call, assignment.tool_time);
      show("  ", result);
      chat.answer(call, result);
    }
  }
  return std::nullopt;
}

}  // namespace stockade
