// stockade-agent: the built-in agent loop. It runs inside a task and is trusted with nothing.

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "common/caller.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "policies/units.h"
#include "runtime/loop.h"

namespace stockade {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
constexpr int kOutOfTurns = 3;

int agent_main(int argc, char** argv) {
  Assignment assignment;
  std::string tool_time = spell_duration(assignment.tool_time);
  CLI::App app(
      "Has a model do a job with a shell. Start it as: stockade run --allow "
      "localhost:PORT -- stockade-agent ...",
      "stockade-agent");
  app.add_option("instructions", assignment.instructions, "What to do")->required();
  app.add_option("--base-url", assignment.server.base_url, "Such as http://localhost:11434/v1")
      ->envname("OPENAI_BASE_URL")
      ->required();
  app.add_option("--model", assignment.server.model, "The model's name")->required();
  app.add_option("--max-turns", assignment.max_turns, "Requests to the model")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  app.add_option("--tool-time", tool_time, "Time for each command")->capture_default_str();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  assignment.tool_time = parse_duration(tool_time).value_or(std::chrono::years(10));
  assignment.server.key = environment_variable("OPENAI_API_KEY");

  if (const std::optional<std::string> answer = run_agent(assignment)) {
    write_all(STDOUT_FILENO, *answer + "\n");
    return 0;
  }
  write_all(STDERR_FILENO, format("stockade-agent: not done after {} turns; raise --max-turns\n",
                                  assignment.max_turns));
  return kOutOfTurns;
}

}  // namespace
}  // namespace stockade

int main(int argc, char** argv) {
  using namespace stockade;
  try {
    return agent_main(argc, argv);
  } catch (...) {
    const Error error = current_error();
    std::cerr << "stockade-agent: " << printable(error.what()) << '\n';
    if (!error.cure().empty()) std::cerr << "  cure: " << error.cure() << '\n';
    return kFailed;
  }
}
