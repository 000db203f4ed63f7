// stockade: the command line.

#include <unistd.h>

#include <csignal>

#include "client/console.h"
#include "client/definitions.h"
#include "client/doctor.h"
#include "client/run.h"
#include "records/result.h"

namespace stockade {
namespace {

// Were one of the three closed, the next file opened would be taken for it.
void open_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open_at(AT_FDCWD, "/dev/null", O_RDWR).release();
  }
}

int dispatch(const std::vector<std::string>& words) {
  Invocation invocation;
  try {
    invocation = parse_command_line(words);
  } catch (const Error& error) {
    return refuse_run(error, find_result_file(words));
  }
  using Verb = Invocation::Verb;
  if (invocation.verb == Verb::kShow) {
    print(invocation.text_to_show);
    return 0;
  }
  const Context context = Context::of_this_process();
  if (invocation.verb == Verb::kRun) return run(invocation, context);
  sweep(context);
  if (invocation.verb == Verb::kValidate) return validate(invocation, context);
  if (invocation.verb == Verb::kDigest) return digest(invocation, context);
  return doctor(invocation, context);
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
