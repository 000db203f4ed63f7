#include "client/service/launcher.h"

#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include "client/console.h"
#include "common/text.h"

namespace stockade::service {
namespace {

using namespace std::chrono_literals;

// Past the ids that tasks and gateways lease, and below 2^31.
constexpr uid_t kFrontId = 0x7FB0'0000;

int become_front(int program, int socket) {
  if (geteuid() == 0) {
    check(setgroups(0, nullptr), "clear the service's groups");
    check(setresgid(kFrontId, kFrontId, kFrontId), "set the service's group");
    check(setresuid(kFrontId, kFrontId, kFrontId), "set the service's user");
  }
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
  die_with_parent(socket);
  const int above = check(fcntl(program, F_DUPFD_CLOEXEC, kChannelFd + 1), "keep the program");
  check(dup2(socket, kChannelFd), "pass the service its channel");
  check(fcntl(kChannelFd, F_SETFD, 0), "pass the service its channel");
  const std::vector<std::string> arguments = {kServiceProgram};
  return check(fexecve(above, exec_array(arguments).data(), exec_array({}).data()), "execute {}",
               kServiceProgram);
}

const Operation& operation_named(const std::string& name) {
  for (const std::span<const Operation> group :
       {task_operations(), exec_operations(), live_operations(), harness_operations()}) {
    if (const auto found = std::ranges::find(group, name, &Operation::name); found != group.end())
      return *found;
  }
  throw Rejection(404, "there is no such operation");
}

// What is no fault of the request's may pass; the rest is the request's, or the task's state.
Rejection as_rejection(const Error& error) {
  if (const auto* rejection = dynamic_cast<const Rejection*>(&error)) return *rejection;
  const int code = error.code();
  const bool is_ours = code == ENOSPC || code == EDQUOT || code == EIO || code == EMFILE ||
                       code == ENOMEM || code == EAGAIN;
  return {is_ours ? 503U : 422U, error};
}

void carry_out(const Operation& operation, Call call) {
  try {
    call.front.send(kAdmitted, {{"caller", call.principal.name()}});
    Message arguments = call.front.expect(kArguments);
    std::tie(call.parameters, call.body) =
        std::tie(arguments.body["parameters"], arguments.body["body"]);
    if (!arguments.fds.empty()) call.upload = arguments.take_fd(0);
    operation.act(call);
  } catch (const Error& error) {
    (operation.name == "read_file" && error.code() == ENOENT ? Rejection(404, error)
                                                             : as_rejection(error))
        .send_to(call.front);
  }
}

}  // namespace

Launcher::Launcher(const Context& context, Terms terms, const std::string& desk, Object settings,
                   std::vector<Fd>&& fds)
    : terms_(std::move(terms)),
      callers_(context),
      store_(context.home.state),
      desk_(store_, desk),
      signals_(receive_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP})),
      news_(make_pipe()) {
  set_nonblocking(news_.reader.get());
  const Fd program = open_at(AT_FDCWD, sibling_program(kServiceProgram), O_PATH);
  std::pair<Fd, Fd> ends = make_socket_pair();
  front_process_ = std::make_unique<Process>(Process::start([&] {
    ends.first.close();
    try {
      return become_front(program.get(), ends.second.get());
    } catch (const Error& error) {
      tell(error);
      return kExitRefused;
    }
  }));
  ends.second.close();
  front_ = std::make_unique<Channel>(std::move(ends.first));
  front_->send(kServe, std::move(settings), borrow(fds));
  fds.clear();
  front_->expect(kReady);
  set_nonblocking(front_->fd());
  take_up_queue();
}

// What an earlier launcher started counts as running, whatever the limits are now.
void Launcher::take_up_queue() {
  std::vector<Ticket> tickets;
  for (const std::string& id : desk_.queue()) {
    try {
      if (const Fd held = desk_.hold(id)) tickets.push_back(Desk::read(held.get()));
      if (!tickets.empty()) tickets.back().request = {};
    } catch (const Error& error) {
      tell(error.at("warning: the queued task " + id));
    }
  }
  std::ranges::sort(tickets, {}, &Ticket::created);
  for (const Ticket& ticket : tickets) {
    const bool has_begun = store_.is_claimed(ticket.id) || store_.open_task(ticket.id);
    Queue::Line& line = queue_.line_of(ticket.caller);
    if (!has_begun) line.waiting.push_back(ticket.id);
    if (has_begun) ++line.running;
    if (has_begun) start_task({ticket.caller, ticket.id});
  }
}

int Launcher::run() {
  for (;;) {
    start_tasks();
    if (const auto now = std::chrono::steady_clock::now(); now >= next_pruning_) {
      next_pruning_ = now + 1h;
      fork_worker({Worker::Job::kPruning}, [this] { desk_.prune(); });
    }
    std::array<pollfd, 3> ready = {
        {{signals_.get(), POLLIN, 0}, {news_.reader.get(), POLLIN, 0}, {front_->fd(), POLLIN, 0}}};
    const bool is_stuck = std::ranges::any_of(
        queue_.lines(), [](const auto& line) { return !line.second.waiting.empty(); });
    check(retry([&] { return poll(ready.data(), ready.size(), is_stuck ? 1000 : -1); }), "wait");
    for (signalfd_siginfo delivered{};
         ready[0].revents && read(signals_.get(), &delivered, sizeof delivered) > 0;) {
      if (delivered.ssi_signo != SIGCHLD) return 0;
    }
    hear_workers();
    if (ready[0].revents) reap();
    if (ready[2].revents) hear_front();
    if (!front_->at_end()) continue;
    if (front_process_->wait().code == 0) return 0;
    throw Error(format("{} died", kServiceProgram), "start the service again; it has lost no task");
  }
}

void Launcher::hear_front() {
  if (std::optional<Message> message = front_->receive(); message && message->type == kCall)
    admit(std::move(*message));
}

void Launcher::admit(Message call) {
  Channel line(call.take_fd(0));
  try {
    const std::string& token = call.body["token"].text();
    if (call.fds.size() > 1) refuse_tasks(call.fds[1].get(), front_->fd());
    const Principal principal = terms_.is_personal ? callers_.named(kOperatorName)
                                : token.empty() && call.fds.size() > 1
                                    ? callers_.at_end_of(call.fds[1].get())
                                    : callers_.with_token(token);
    call.fds.clear();
    const Operation& operation = operation_named(call.body["operation"].text());
    if (std::ranges::none_of(principal.allowance.scopes, [&](const std::string& scope) {
          return is_among(scope, operation.scopes);
        }))
      throw Rejection(403,
                      format("the caller {} lacks the scope {}", principal.name(),
                             split(operation.scopes, ' ')[0]),
                      "ask the operator for it");
    if (calls_[principal.name()] == kMostCallsOfOne)
      throw Rejection(429, format("the caller has {} calls under way", kMostCallsOfOne),
                      "let some end");
    const bool creates = operation.name == "create_task";
    const bool is_full =
        creates && queue_.is_full_for(principal.allowance, callers_.config().service);
    const auto tell_queue = [&](const std::string& id, bool is_new) {
      write_all(news_.writer.get(), format("{} {}\n", id, is_new ? principal.name() : ""));
    };
    fork_worker(
        {creates && !is_full ? Worker::Job::kCreation : Worker::Job::kOther, principal.name()},
        [&] {
          carry_out(operation, {line, principal, desk_, terms_, queue_, is_full, tell_queue});
        });
    ++calls_[principal.name()];
    if (creates && !is_full) ++queue_.line_of(principal.name()).arriving;
  } catch (const Rejection& rejection) {
    rejection.send_to(line);
  } catch (const Error& error) {
    tell(error);
    Rejection(503, "the service cannot take a call now", "the operator's log says why")
        .send_to(line);
  }
}

void Launcher::hear_workers() {
  std::array<char, 4096> chunk;
  std::string lines;
  for (ssize_t size = 0; (size = read(news_.reader.get(), chunk.data(), chunk.size())) > 0;)
    lines.append(chunk.data(), size);
  for (const std::string_view line : split(lines, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() == 2) queue_.line_of(std::string(words[1])).waiting.emplace_back(words[0]);
    for (const auto& [caller, unused] : queue_.lines()) {
      if (words.size() == 1) std::erase(queue_.line_of(caller).waiting, words[0]);
    }
  }
}

void Launcher::reap() {
  for (siginfo_t child{}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                          child.si_pid != 0 && child.si_pid != front_process_->pid();
       child = {}) {
    waitpid(child.si_pid, nullptr, 0);
    const auto ended = workers_.extract(child.si_pid);
    if (!ended || ended.mapped().job == Worker::Job::kPruning) continue;
    const auto& [job, caller, id] = ended.mapped();
    Queue::Line& line = queue_.line_of(caller);
    --(job == Worker::Job::kTask ? line.running : calls_[caller]);
    if (job == Worker::Job::kCreation) --line.arriving;
    if (job == Worker::Job::kTask && desk_.is_queued(id))
      line.waiting.push_front(id);  // Its worker failed.
  }
}

// With a broken config.toml, or no room for a process, tasks wait.
void Launcher::start_tasks() {
  try {
    while (const std::optional<Queue::Entry> entry = queue_.next(callers_.config()))
      start_task(*entry);
  } catch (const Error&) {
    return;
  }
}

void Launcher::start_task(const Queue::Entry& entry) {
  try {
    fork_worker({Worker::Job::kTask, entry.caller, entry.id},
                [&] { see_through(entry.id, desk_, callers_, terms_); });
  } catch (const Error&) {
    Queue::Line& line = queue_.line_of(entry.caller);
    --line.running;
    line.waiting.push_front(entry.id);
    throw;
  }
}

// A worker dies with the launcher. The next one picks up from what is on the disk.
void Launcher::fork_worker(Worker worker, const std::function<void()>& job) {
  const pid_t launcher = getpid();
  if (const pid_t pid = check(fork(), "start a worker"); pid != 0)
    return void(workers_[pid] = std::move(worker));
  try {
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), "arm the parent-death signal");
    front_.reset();
    mask_signals(SIG_SETMASK, {});
    if (getppid() == launcher) job();
    _exit(0);
  } catch (...) {
    tell(current_error());
    if (worker.job == Worker::Job::kTask) sleep(1);  // It will be tried again.
    _exit(1);
  }
}

}  // namespace stockade::service
