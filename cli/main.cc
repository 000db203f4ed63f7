// stockade: the command line.

#include <unistd.h>

#include <csignal>

#include "base/console.h"
#include "base/text.h"
#include "cli/handover.h"
#include "cli/run/run.h"
#include "engine/workspace/unfinished_apply.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"
#include "store/retention.h"
#include "store/sweep.h"

namespace stockade::cli {
namespace {

// Were one of the three closed, the next file opened would be taken for it.
void open_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open_at(AT_FDCWD, "/dev/null", O_RDWR).release();
  }
}

// Whatever was cut short, or went unsaid, since the last command.
void catch_up(const Invocation& invocation, const engine::Context& context) {
  try {
    if (!invocation.quiet && invocation.subcommand->name != "apply")
      engine::report_unfinished_applies(context.home.state);
  } catch (const Error& error) {
    tell(error.at("warning"));
  }
  const std::string notices = invocation.quiet ? "" : store::take_notices(context.home.state);
  for (const std::string_view notice : split(notices, '\n')) tell(notice);
  if (invocation.subcommand->name != "run")
    store::sweep(context.home.state);  // A run sweeps while it sets up.
}

int dispatch(const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == "run") protocol::SupervisorLink::start_spare();
  Invocation invocation;
  try {
    invocation = parse_command_line(words);
  } catch (const Error& error) {
    return refuse_run(error, find_result_file(words));
  }
  if (!invocation.subcommand) {
    print(invocation.text_to_show);
    return 0;
  }
  invocation.words = words;
  const engine::Context context = engine::Context::of_this_process();
  invocation.expand_home(context.caller);
  catch_up(invocation, context);
  return invocation.subcommand->act(invocation, context);
}

}  // namespace
}  // namespace stockade::cli

int main(int argc, char** argv) {
  using namespace stockade;
  using namespace stockade::cli;
  try {
    std::signal(SIGPIPE, SIG_IGN);
    open_standard_descriptors();
    return dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}
