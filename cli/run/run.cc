// run, fork, resume and exec: the commands that start a program and stand in for it.

#include "cli/run/run.h"

#include <unistd.h>

#include <csignal>

#include "base/console.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/text.h"
#include "cli/commands/run_actions.h"
#include "cli/run/following.h"
#include "cli/run/foreground.h"
#include "cli/run/result_file.h"
#include "cli/run/summary.h"
#include "engine/policy/resolve.h"
#include "engine/run/exec.h"
#include "engine/run/launch.h"
#include "engine/run/run_plan.h"
#include "engine/tasks/watcher.h"
#include "engine/workspace/apply.h"
#include "policies/untrusted.h"
#include "protocol/harness.h"
#include "store/retention.h"
#include "store/sweep.h"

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

engine::StartRequest start_request_of(const Invocation& invocation, const Caller& caller,
                                      protocol::Origin origin) {
  engine::StartRequest request{.origin = origin,
                               .policy = engine::old_choice(invocation.policy),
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
  if (const std::optional<std::string> pid = invocation.value("--tie")) {
    request.tied_to = parse_number<pid_t>(*pid).value_or(0);
    if (request.tied_to <= 0)
      throw Error(format("--tie: {} is no process id", *pid), "give one, such as $$");
  }
  return request;
}

bool has_succeeded(const store::Result& result) {
  return result.status == store::Status::kSuccess ||
         (result.status == store::Status::kExited && result.exit_code == 0);
}

// One program, from the command line to the report.
class Run {
 public:
  Run(const Invocation& invocation, const engine::Context& context)
      : invocation_(invocation), context_(context) {}

  // With no origin, it is an exec.
  int to_exit_code(std::optional<protocol::Origin> origin) {
    try {
      if (const auto path = invocation_.value("--result"))
        file_ = std::make_unique<ResultFile>(*path, context_.caller);
      origin ? start_task(*origin) : start_exec();
    } catch (...) {
      result_ = store::Result::failure(link_ ? store::Status::kError : store::Status::kRefused,
                                       current_error());
      result_.digest = digest_;
      foreground_.reset();
    }
    if (result_.status == store::Status::kLost && link_) link_->wait_until_gone();
    if (result_.status == store::Status::kLost || (origin == protocol::Origin::kNew && !link_))
      store::sweep(context_.home.state);
    return is_detached_ ? report_detached() : report();
  }

 private:
  void start_task(protocol::Origin origin) {
    const Caller& caller = context_.caller;
    engine::RunPlan plan =
        engine::plan_task(context_, start_request_of(invocation_, caller, origin));
    if (invocation_.has("--apply") && !plan.policy.files.image_folder.empty())
      throw Error("--apply: a folder of an image is not on the host",
                  "use stockade diff --patch, or stockade image commit");
    if (std::unique_ptr<ResultFile> file = std::move(file_)) {
      file->distrust(policies::untrusted_directories(plan.policy.files, caller));
      file_ = std::move(file);
    }
    digest_ = plan.digest();
    engine::check_plan(context_, plan, invocation_.value("--digest"));

    protocol::Stdio stdio;
    if (!plan.request.detached) {
      terminal_ = std::make_unique<CallerTerminal>();
      stdio = terminal_->stdio();
    } else if (invocation_.has("--tty")) {
      stdio = plain_terminal();
    }
    link_ = std::make_unique<protocol::SupervisorLink>(engine::start_task(context_, plan, stdio));
    if (terminal_)
      foreground_ = std::make_unique<Foreground>(link_->channel, *terminal_, invocation_.quiet);
    if (origin == protocol::Origin::kNew)
      store::sweep(context_.home.state);  // While the supervisor sets up.

    store::Result started;
    const auto on_started = [&](const Message& message) {
      plan.origin = {};
      started = store::Result::from(message.body["result"]);
    };
    std::optional<Message> last =
        foreground_ ? foreground_->await_end(on_started) : link_->channel.receive();
    if (last && last->type == protocol::reply::kStarted && last->body["is_setting_up"].flag()) {
      on_started(*last);
      last = link_->channel.receive();
    }
    plan.origin = {};
    if (last && last->type == protocol::reply::kExists)
      return join_earlier(last->body["id"].text());
    is_detached_ = last && last->type == protocol::reply::kStarted;
    result_ = result_in(last);
    result_.digest = digest_;
    if (!last) result_.id = started.id;
    if (result_.status == store::Status::kExited && !result_.command_started) {
      result_.cure = result_.exit_code == 127
                         ? cure_for_missing_command(plan.request.command[0], plan.policy, caller)
                         : "make it executable, or name its interpreter before it";
    }
  }

  // The key has made this task already, so this run only watches.
  void join_earlier(const std::string& id) {
    if (foreground_) foreground_->finish();
    foreground_.reset();
    const engine::Tasks tasks(context_);
    is_detached_ = invocation_.has("--detach");
    result_ = is_detached_ ? tasks.state_of(tasks.find(id)) : follow_to_end(tasks, tasks.find(id));
  }

  void start_exec() {
    if (invocation_.command.empty())
      throw Error("there is no command to run", "stockade exec ID -- COMMAND...");
    terminal_ = std::make_unique<CallerTerminal>(invocation_.has("--tty"));
    engine::ExecRequest request{.task = invocation_.operands[0],
                                .command = invocation_.command,
                                .user = invocation_.value("--user").value_or(""),
                                .cwd = invocation_.value("--cwd").value_or(""),
                                .time = invocation_.value("--time").value_or(""),
                                .stdio = terminal_->stdio()};
    for (const std::string& entry : invocation_.values("--env")) {
      if (entry.find('=') != std::string::npos) {
        request.environment.push_back(entry);
      } else if (const char* value = std::getenv(entry.c_str())) {
        request.environment.push_back(format("{}={}", entry, value));
      }
    }
    exec_channel_ = engine::start_exec(context_, request);
    foreground_ = std::make_unique<Foreground>(*exec_channel_, *terminal_, invocation_.quiet);
    const std::optional<Message> last = foreground_->await_end([](const Message&) {});
    if (last && last->type == kFailedMessage) throw failure_in(*last);
    result_ = result_in(last);
  }

  // A result in a file does not wait for a reader of the output that may have stalled.
  int report() {
    std::optional<Error> failure;
    const auto attempt = [&](const std::function<void()>& step) {
      try {
        step();
      } catch (const Error& error) {
        failure = error;
      }
    };
    if (file_ && !file_->is_stream()) attempt([&] { file_->write(result_); });
    if (const auto lost = foreground_ ? foreground_->finish() : std::nullopt) failure = lost;
    if (terminal_) terminal_->restore();
    if (file_ && file_->is_stream()) attempt([&] { file_->write(result_); });

    summarise(result_, invocation_.quiet);
    bool has_conflicts = false;
    if (invocation_.has("--apply") && has_succeeded(result_) && !failure) {
      attempt([&] {
        has_conflicts = !engine::apply_after_run(context_, result_.id, invocation_.quiet);
      });
    }
    if (invocation_.json) print(to_json(result_.to_value()) + "\n");
    if (failure) tell(*failure);
    if (foreground_ && result_.signal == SIGINT) foreground_->pass_on_interrupt();
    return failure ? store::kExitRefused : has_conflicts ? store::kExitNo : result_.run_exit_code();
  }

  int report_detached() {
    if (file_) file_->write(result_);
    if (file_ && file_->is_stream()) file_.reset();
    if (file_ || invocation_.has("--apply")) {
      Pipe ready = make_pipe();
      if (check(::fork(), "start a watcher") == 0) _exit(finish_in_background(ready.writer));
      ready.writer.close();
      read_all(ready.reader.get());
    }
    print((invocation_.json ? to_json(with_directory(result_, context_)) : result_.id) + "\n");
    return 0;
  }

  // What the end of a detached task still needs a client for. The next command tells of a failure.
  // It closes `ready` once a `wait` would wait for it.
  int finish_in_background(Fd& ready) {
    std::optional<engine::WatcherLock> held;
    store::Result ended;
    const auto fail = [&](int code, const std::string& notice) {
      store::leave_notice(context_.home.state, notice);
      if (held) held->fail(ended, code);
    };
    try {
      const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
      for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        check(dup2(nothing.get(), fd), "leave the caller's streams");
      check(setsid(), "leave the caller's session");
      link_.reset();
      const engine::Tasks tasks(context_);
      const store::TaskRecord record = tasks.find(result_.id);
      held.emplace(record);
      ready.close();
      ended = tasks.await_end(record);
      if (invocation_.has("--apply") && has_succeeded(ended) &&
          !engine::apply_after_run(context_, ended.id, true)) {
        fail(store::kExitNo,
             format("task {0} was not applied, for conflicts; see stockade apply {0}", ended.id));
      }
      if (file_) file_->write(ended);
      return 0;
    } catch (const Error& error) {
      fail(store::kExitRefused, printable(error.at("after task " + result_.id).what()));
      return store::kExitRefused;
    }
  }

  const Invocation& invocation_;
  const engine::Context& context_;
  std::string digest_;
  store::Result result_;
  bool is_detached_ = false;
  std::unique_ptr<ResultFile> file_;
  std::unique_ptr<CallerTerminal> terminal_;
  std::unique_ptr<protocol::SupervisorLink> link_;
  std::unique_ptr<Channel> exec_channel_;
  std::unique_ptr<Foreground> foreground_;
};

}  // namespace

int command::run(const Invocation& invocation, const engine::Context& context) {
  return Run(invocation, context).to_exit_code(protocol::Origin::kNew);
}

int command::fork(const Invocation& invocation, const engine::Context& context) {
  return Run(invocation, context).to_exit_code(protocol::Origin::kFork);
}

int command::resume(const Invocation& invocation, const engine::Context& context) {
  return Run(invocation, context).to_exit_code(protocol::Origin::kResume);
}

int command::exec(const Invocation& invocation, const engine::Context& context) {
  return Run(invocation, context).to_exit_code(std::nullopt);
}

int refuse_run(const Error& error, const std::optional<std::string>& result_file) {
  tell(error);
  if (result_file) {
    const Caller caller = Caller::of_this_process();
    ResultFile(*result_file, caller).write(store::Result::failure(store::Status::kRefused, error));
  }
  return store::kExitRefused;
}

}  // namespace stockade::cli
