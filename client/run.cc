#include "client/run.h"

#include <algorithm>
#include <csignal>

#include "client/console.h"
#include "client/definitions.h"
#include "client/foreground.h"
#include "client/result_file.h"
#include "client/summary.h"
#include "common/json.h"
#include "common/text.h"
#include "policies/config.h"
#include "policies/document.h"
#include "policies/untrusted.h"

namespace stockade {
namespace {

std::vector<std::string> variables_to_pass(const Policy& policy) {
  std::vector<std::string> entries;
  for (const std::string& name : policy.process.pass_env) {
    if (const char* value = std::getenv(name.c_str()))
      entries.push_back(format("{}={}", name, value));
  }
  return entries;
}

bool names_workspace(const Invocation& invocation, const Policy& policy) {
  return policy.files.workspace.path != "." ||
         std::ranges::any_of(invocation.policy.flags,
                             [](const auto& flag) { return flag.key->name == "files.workspace"; });
}

void check_digest(const std::string& wanted, const std::string& actual) {
  if (lower_case(wanted) == actual) return;
  throw Error(format("--digest: the policy's digest is {}, not {}", actual, wanted),
              "review it; stockade digest takes the same files and flags, and prints the digest");
}

// One run, from the command line to the report.
class Run {
 public:
  Run(const Invocation& invocation, const Context& context)
      : invocation_(invocation), context_(context) {}

  int to_exit_code() {
    try {
      carry_out();
    } catch (...) {
      result_ = Result::failure(link_ ? Status::kError : Status::kRefused, current_error());
      result_.digest = digest_;
      foreground_.reset();
    }
    if (!link_ || result_.status == Status::kLost) {
      if (link_) link_->wait_until_gone();
      sweep(context_);
    }
    return report();
  }

 private:
  void carry_out() {
    const Caller& caller = context_.caller;
    if (invocation_.result_file)
      file_ = std::make_unique<ResultFile>(*invocation_.result_file, caller);
    const Policy policy = resolve_policy(invocation_.policy, caller);
    if (std::unique_ptr<ResultFile> file = std::move(file_)) {
      file->distrust(untrusted_directories(policy.files, caller));
      file_ = std::move(file);
    }
    digest_ = policy_digest(policy);
    if (invocation_.digest) check_digest(*invocation_.digest, digest_);
    for (const Error& missing : missing_paths(policy, caller)) throw Error(missing);

    terminal_ = std::make_unique<CallerTerminal>();
    link_ = std::make_unique<SupervisorLink>(launch(context_, policy, invocation_.command,
                                                    terminal_->stdio(),
                                                    names_workspace(invocation_, policy)));
    foreground_ = std::make_unique<Foreground>(link_->channel, *terminal_);
    sweep(context_);  // While the supervisor sets up.
    result_ = foreground_->await_result();
    result_.digest = digest_;
    if (result_.status == Status::kExited && !result_.command_started) {
      result_.cure = result_.exit_code == 127
                         ? cure_for_missing_command(invocation_.command[0], policy, caller)
                         : "make it executable, or name its interpreter before it";
    }
  }

  // A result in a file does not wait for a reader of the output that may have stalled.
  int report() {
    std::optional<Error> failure;
    const auto write_result = [&] {
      try {
        if (file_) file_->write(result_);
      } catch (const Error& error) {
        failure = error;
      }
    };
    const bool is_stream = file_ && file_->is_stream();
    if (!is_stream) write_result();
    if (const auto lost = foreground_ ? foreground_->finish() : std::nullopt) failure = lost;
    if (terminal_) terminal_->restore();
    if (is_stream) write_result();

    summarise(result_, invocation_.quiet);
    if (invocation_.json) print(to_json(result_.to_value()) + "\n");
    if (failure) tell(*failure);
    if (foreground_ && result_.signal == SIGINT) foreground_->pass_on_interrupt();
    return failure ? kExitRefused : result_.run_exit_code();
  }

  const Invocation& invocation_;
  const Context& context_;
  std::string digest_;
  Result result_;
  std::unique_ptr<ResultFile> file_;
  std::unique_ptr<CallerTerminal> terminal_;
  std::unique_ptr<SupervisorLink> link_;
  std::unique_ptr<Foreground> foreground_;
};

}  // namespace

SupervisorLink launch(const Context& context, const Policy& policy,
                      const std::vector<std::string>& command, const Stdio& stdio,
                      bool workspace_is_named) {
  const Config config = Config::load(context.home.config);
  std::optional<SupervisorLink> scoped;
  if (config.cgroup_parent.empty()) scoped = SupervisorLink::start_in_scope();
  SupervisorLink link = scoped ? std::move(*scoped) : SupervisorLink::start();
  const RunRequest request{.policy = canonical_document(policy),
                           .command = command,
                           .passed_environment = variables_to_pass(policy),
                           .workspace_is_named = workspace_is_named,
                           .caller = context.caller,
                           .stdio = stdio,
                           .home = context.home,
                           .cgroup_parent = config.cgroup_parent,
                           .owns_scope = link.owns_scope};
  link.channel.send(request::kRun, request.to_object());
  return link;
}

int run(const Invocation& invocation, const Context& context) {
  return Run(invocation, context).to_exit_code();
}

int refuse_run(const Error& error, const std::optional<std::string>& result_file) {
  tell(error);
  if (result_file) {
    const Caller caller = Caller::of_this_process();
    ResultFile(*result_file, caller).write(Result::failure(Status::kRefused, error));
  }
  return kExitRefused;
}

}  // namespace stockade
