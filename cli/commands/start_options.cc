#include "cli/commands/start_options.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os/fd.h"
#include "base/text.h"
#include "protocol/harness.h"

namespace stockade::cli {
namespace {

std::string read_input_file(const std::string& path, const Caller& caller) {
  try {
    const AsCaller as_caller(caller);
    return path == "-" ? read_all(STDIN_FILENO, protocol::kLongestHarnessText)
                       : read_file(AT_FDCWD, path, protocol::kLongestHarnessText);
  } catch (const Error& error) {
    throw error.at("--input-file").with_cure("name a file of at most 1MiB");
  }
}

}  // namespace

pid_t tied_process(const Invocation& invocation) {
  const std::optional<std::string> text = invocation.value("--tie");
  const pid_t pid = text ? parse_number<pid_t>(*text).value_or(0) : 0;
  if (text && pid <= 0)
    throw Error(format("--tie: {} is no process id", *text), "give one, such as $$");
  return pid;
}

engine::StartRequest start_request_of(const Invocation& invocation, const Caller& caller,
                                      protocol::Origin origin) {
  engine::StartRequest request{.origin = origin,
                               .policy = invocation.policy,
                               .command = invocation.command,
                               .input = invocation.value("--input"),
                               .name = invocation.value("--name"),
                               .labels = invocation.values("--label"),
                               .key = invocation.value("--key"),
                               .regranted = invocation.values("--regrant"),
                               .detached = invocation.has("--detach"),
                               .wants_terminal = invocation.has("--tty"),
                               .is_disposable = invocation.has("--disposable"),
                               .is_unapproved = invocation.has("--unapproved"),
                               .replays = invocation.has("--replay"),
                               .prints_answer = !invocation.json || invocation.has("--detach"),
                               .quiet = invocation.quiet};
  if (origin != protocol::Origin::kNew) {
    request.origin_task = invocation.operands[0];
  } else if (!invocation.operands.empty()) {
    request.harness_path = invocation.operands[0];
  }
  if (const std::optional<std::string> path = invocation.value("--input-file"))
    request.read_input = [path = *path, caller] { return read_input_file(path, caller); };
  if (invocation.has("--check")) request.checks = invocation.values("--check");
  request.tied_to = tied_process(invocation);
  return request;
}

std::vector<Option> start_options(std::initializer_list<Option> more) {
  std::vector<Option> options = {
      kResult,
      {"--check", "COMMAND", "Run this on the task's output, for a verdict; repeatable"},
      {"--apply", "", "Merge the changes if the task succeeds"},
      {"--disposable", "", "Let retention remove it with its unapplied changes"},
      {"-d,--detach", "", "Print the id and leave it running; with no command it idles"},
      {"-t,--tty", "", "With --detach, give it a terminal to attach to"},
      {"--tie", "PID", "End it when that process ends"},
      {"--name", "NAME", "A name to find it by"},
      {"--label", "KEY=VALUE", "A label to find it by; repeatable"},
      {"--key", "KEY", "The same key and request give the same task"},
      {"--digest", "SHA256", "Refuse any other policy or harness"},
      {"--input", "TEXT", "What a harness is to work on"},
      {"--input-file", "FILE", "The same, from a file; - is stdin"},
  };
  options.insert(options.end(), more);
  return options;
}

}  // namespace stockade::cli
