#include "cli/review/pager.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/console.h"
#include "base/os/host_program.h"
#include "base/os/process.h"
#include "base/os/sibling_program.h"

namespace stockade::cli {

void print_paged(const std::string& text, const Caller& caller) {
  const char* chosen = std::getenv("PAGER");
  const std::string pager = chosen                               ? chosen
                            : access("/usr/bin/less", X_OK) == 0 ? "/usr/bin/less"
                                                                 : "";
  if (pager.empty() || text.empty()) return print(text);
  claim_stdout();
  std::vector<std::string> environment = whole_environment();
  if (!std::getenv("LESS")) environment.emplace_back("LESS=FRX");  // As git sets it.
  const Fd input = sealed_file("report", text);
  const Fd terminal = duplicate(STDOUT_FILENO);
  const auto connect = [&] {
    check(dup2(input.get(), STDIN_FILENO), "connect stdin");
    check(dup2(terminal.get(), STDOUT_FILENO), "connect stdout");
    mask_signals(SIG_SETMASK, {});
  };
  mask_signals(SIG_BLOCK, {SIGINT, SIGQUIT});  // Those keys are the pager's.
  const HostProgram program{{"/bin/sh", "-c", pager},
                            environment,
                            "/",
                            caller.uid,
                            caller.gid,
                            caller.groups,
                            false,
                            connect};
  if (program.run().code == 127) print(text);
}

}  // namespace stockade::cli
