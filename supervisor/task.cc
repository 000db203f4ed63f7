#include "supervisor/task.h"

#include <cstring>

#include "policies/document.h"
#include "supervisor/planning.h"

namespace stockade {

Task::Task(Channel& client, RunRequest request) : client_(client), request_(std::move(request)) {}

Task::~Task() = default;

Result Task::run() {
  try {
    set_up();
    loop_->run();
  } catch (...) {
    fail(result_.command_started ? Status::kError : Status::kRefused, current_error());
  }
  try {
    conclude();
  } catch (...) {
    if (result_.command_started) is_decided_ = false;
    fail(Status::kError, current_error());
  }
  gateway_.reset();
  sandbox_.reset();
  budgets_.reset();
  return result_;
}

void Task::set_up() {
  const mode_t caller_umask = umask(0);
  merge_document(policy_, request_.policy, "request");
  check_consistency(policy_);
  result_.digest = policy_digest(policy_);

  store_ = std::make_unique<Store>(request_.home.state);
  claim_ = std::make_unique<Claim>(store_->claim_new_task());
  result_.id = claim_->id();
  if (IdLease::is_possible()) {
    lease_ = std::make_unique<IdLease>(IdLease::take());
  } else {
    enter_own_user_namespace();
  }
  const MountTable mounts = read_mount_table();
  budgets_ = std::make_unique<Budgets>(policy_, request_, lease_ != nullptr, mounts, *claim_);
  const Plan plan = make_plan(policy_, request_.caller,
                              lease_ ? std::optional(lease_->first()) : std::nullopt, caller_umask);
  sandbox_ = std::make_unique<Sandbox>(plan, budgets_->birthplace());

  // Init is building its half meanwhile.
  enter_private_mounts();
  const std::vector<Fd> cgroup_tasks = budgets_->set_limits();
  budgets_->show_to(*sandbox_);
  files_ = std::make_unique<FileSystem>(policy_.files, request_, plan.identity, mounts,
                                        store_->make_task_directory(*claim_));
  files_->show_to(*sandbox_);
  if (request_.command.at(0) == kAgentProgram) {
    sandbox_->attach(Mount::bind(AT_FDCWD, sibling_program(kAgentProgram), kReadOnlyMount),
                     kAgentPath);
  }
  Fd gateway_program = plan.loopback_ports.empty() ? Fd() : open_gateway_program();
  loop_ = std::make_unique<EventLoop>();
  streams_ = std::make_unique<Streams>(*loop_, request_.stdio, policy_.limits.output);

  const Command command = make_command(policy_, request_, plan, files_->workspace_path());
  supervise(sandbox_->start(cgroup_tasks, command, streams_->task_ends()),
            std::move(gateway_program));
}

void Task::supervise(Sandbox::Started started, Fd gateway_program) {
  result_.command_started = true;
  result_.enforced = {.namespaces = Sandbox::namespaces(),
                      .seccomp = true,
                      .landlock = started.landlock,
                      .identity = lease_ ? "distinct" : "caller",
                      .workspace = files_->workspace_method()};

  streams_->start(std::move(started.terminal), client_, [this] { exhaust(Budget::kOutput); });
  budgets_->watch(*loop_, [this](Budget budget) { exhaust(budget); });
  denials_ = std::make_unique<SyscallDenials>(*loop_, std::move(started.held_calls), policy_);
  if (gateway_program) {
    gateway_ =
        std::make_unique<Gateway>(*loop_, std::move(gateway_program), std::move(started.listeners),
                                  lease_ ? std::optional(lease_->gateway_id()) : std::nullopt,
                                  [this](const Error& error) { fail(Status::kError, error); });
  }
  signals_ = receive_signals({SIGTERM, SIGINT, SIGHUP});
  signal_watch_ = std::make_unique<Watch>(*loop_, signals_.get());
  signal_watch_->when_readable(
      [this] { fail(Status::kCancelled, Error("the supervisor was told to stop")); });
  client_watch_ = std::make_unique<Watch>(*loop_, client_.fd());
  client_watch_->when_readable([this] { hear_client(); });
  event_watch_ = std::make_unique<Watch>(*loop_, sandbox_->events_fd());
  event_watch_->when_readable([this] { hear_init(); });
  exit_watch_ = std::make_unique<Watch>(*loop_, sandbox_->init().fd());
  exit_watch_->when_readable([this] { loop_->stop(); });
}

// While a task runs, the one request allowed is a signal for its command.
void Task::hear_client() {
  if (const std::optional<Message> message = client_.receive()) {
    if (message->type != request::kSignal) {
      throw Error(format("\"{}\" is not allowed while the task runs", message->type));
    }
    const int signal = message->body["number"].as<int>();
    if (signal == SIGCONT) client_knows_of_stop_ = false;
    sandbox_->signal_command(signal);
  }
  if (client_.at_end()) return fail(Status::kCancelled, Error("the caller has gone"));
  client_watch_->when_readable([this] { hear_client(); });
}

void Task::hear_init() {
  take_events();
  if (!sandbox_->has_no_more_events()) event_watch_->when_readable([this] { hear_init(); });
}

void Task::take_events() {
  using Kind = Sandbox::Event::Kind;
  // A command that is stopped over and over must not keep the loop from its timers.
  constexpr int kMostAtOnce = 1000;
  for (int taken = 0; taken < kMostAtOnce; ++taken) {
    const std::optional<Sandbox::Event> event = sandbox_->next_event();
    if (!event) return;
    if (event->kind == Kind::kExecFailed) exec_error_ = event->error;
    if (event->kind == Kind::kExited) exit_ = event->exit;
    if (event->kind == Kind::kStopped && !std::exchange(client_knows_of_stop_, true)) {
      client_.send(reply::kStopped);
    }
  }
}

void Task::exhaust(Budget budget) {
  // Time that passes after the command has ended is not the command's.
  const bool is_clock = budget == Budget::kTime || budget == Budget::kCpuTime;
  if ((is_clock && exit_) || std::exchange(is_decided_, true)) return;
  describe_exhaustion(budget, policy_.limits, result_);
  gateway_.reset();  // First, so that servers see a broken stream and not a finished one.
  sandbox_->init().kill();
}

void Task::fail(Status status, const Error& error) {
  if (std::exchange(is_decided_, true)) return;
  result_.status = status;
  result_.limit.reset();
  result_.reason = error.what();
  result_.cure = error.cure();
  if (sandbox_) sandbox_->init().kill();
}

void Task::conclude() {
  for (auto* watch : {&signal_watch_, &client_watch_, &event_watch_, &exit_watch_}) watch->reset();
  if (!result_.command_started) return;

  budgets_->stop();
  sandbox_->init().wait();
  result_.usage.wall_ms =
      (std::chrono::steady_clock::now() - began_) / std::chrono::milliseconds(1);
  result_.usage.cpu_ms = sandbox_->init().cpu_microseconds() / 1000;
  take_events();
  streams_->drain();
  result_.usage.output_bytes = streams_->bytes();
  explain_exit();
  if (gateway_ && !is_decided_ && !gateway_->drain()) {
    result_.warnings.emplace_back(
        "a server did not take all that the task sent, so its connection was reset");
  }
  gateway_.reset();
  if (denials_) result_.denied = denials_->list();
  denials_.reset();
  budgets_->report(result_);
}

void Task::explain_exit() {
  const Exit exit = exit_.value_or(Exit{.signal = SIGKILL});
  const bool memory_ends_task =
      policy_.limits.on_memory == OnMemory::kEndTask || exit.signal == SIGKILL;
  if (memory_ends_task && budgets_->ran_out_of_memory()) exhaust(Budget::kMemory);
  if (!exit_) fail(Status::kError, Error("the task's init was killed"));
  if (is_decided_) {
    result_.signal = SIGKILL;
    return;
  }

  result_.status = exit.signal ? Status::kSignaled : Status::kExited;
  result_.exit_code = exit.code;
  result_.signal = exit.signal;
  if (exec_error_ != 0) {
    result_.command_started = false;
    result_.reason = Error::from_errno(exec_error_, "run " + request_.command.at(0)).what();
  } else if (exit.signal) {
    const char* name = sigabbrev_np(*exit.signal);
    result_.reason = format("the command was ended by signal {}{}", *exit.signal,
                            name ? format(" (SIG{})", name) : "");
  } else {
    result_.reason = format("the command exited with {}", exit.code.value_or(0));
  }
}

void Task::release() {
  if (streams_) streams_->flush();
  files_.reset();
  if (claim_) store_->remove_task(*claim_);
}

}  // namespace stockade
