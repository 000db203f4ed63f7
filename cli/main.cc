// stockade: the command line.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/os/fd.h"
#include "cli/catch_up.h"
#include "cli/invocation.h"
#include "cli/run/result_file.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"

namespace stockade::cli {
namespace {

// If stdin, stdout or stderr were closed, the next file opened would get its number.
void open_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open_at(AT_FDCWD, "/dev/null", O_RDWR).release();
  }
}

// A script that reads the file of --result must find a refusal there, not an earlier run's result.
int refuse_command_line(const std::vector<std::string>& words, const Error& error) {
  const int code = report_failure(error, asks_for_json(words));
  if (const std::optional<std::string> path = find_result_file(words)) {
    const Caller caller = Caller::of_this_process();
    ResultFile(*path, caller)
        .write(store::Result::failure(store::Status::kRefused, error).to_value());
  }
  return code;
}

int dispatch(const std::vector<std::string>& words) {
  // The supervisor's program loads while the command line is parsed.
  if (!words.empty() && words[0] == "run" && engine::launcher_socket().empty())
    protocol::SupervisorLink::start_spare();
  Invocation invocation;
  try {
    invocation = parse_command_line(words);
  } catch (const Error& error) {
    return refuse_command_line(words, error);
  }
  if (!invocation.subcommand) {
    print(invocation.text_to_show);
    return 0;
  }
  try {
    const engine::Context context = context_for(invocation);
    invocation.expand_home(context.caller);
    if (invocation.name != "run") catch_up(invocation, context);
    return invocation.subcommand->act(invocation, context);
  } catch (...) {
    if (invocation.subcommand->takes_command) return refuse_command_line(words, current_error());
    return report_failure(current_error(), invocation.json);
  }
}

}  // namespace
}  // namespace stockade::cli

int main(int argc, char** argv) {
  using namespace stockade;
  using namespace stockade::cli;
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  try {
    std::signal(SIGPIPE, SIG_IGN);
    open_standard_descriptors();
    return dispatch(words);
  } catch (...) {
    return report_failure(current_error(), asks_for_json(words));
  }
}
