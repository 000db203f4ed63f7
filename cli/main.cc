// stockade: the command line.

#include <unistd.h>

#include <csignal>

#include "base/console.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run/run.h"
#include "engine/workspace/unfinished_apply.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"
#include "store/retention.h"
#include "store/sweep.h"

namespace stockade {
namespace {

// Were one of the three closed, the next file opened would be taken for it.
void open_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open_at(AT_FDCWD, "/dev/null", O_RDWR).release();
  }
}

// Whatever was cut short, or went unsaid, since the last command.
void catch_up(const Invocation& invocation, const Context& context) {
  try {
    if (!invocation.quiet && invocation.verb->act != command::apply)
      report_unfinished_applies(context.home.state);
  } catch (const Error& error) {
    tell(error.at("warning"));
  }
  const std::string notices = invocation.quiet ? "" : take_notices(context.home.state);
  for (const std::string_view notice : split(notices, '\n')) tell(notice);
  if (invocation.verb->act != command::run)
    sweep(context.home.state);  // A run sweeps while it sets up.
}

int dispatch(const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == "run") SupervisorLink::start_spare();
  Invocation invocation;
  try {
    invocation = parse_command_line(words);
  } catch (const Error& error) {
    return refuse_run(error, find_result_file(words));
  }
  if (!invocation.verb) {
    print(invocation.text_to_show);
    return 0;
  }
  invocation.words = words;
  const Context context = Context::of_this_process();
  invocation.expand_home(context.caller);
  catch_up(invocation, context);
  return invocation.verb->act(invocation, context);
}

}  // namespace
}  // namespace stockade

int main(int argc, char** argv) {
  using namespace stockade;
  try {
    std::signal(SIGPIPE, SIG_IGN);
    open_standard_descriptors();
    return dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (...) {
    tell(current_error());
    return kExitRefused;
  }
}
