#include "launcher/launcher.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include "base/console.h"
#include "base/text.h"
#include "launcher/ids.h"
#include "launcher/monitor.h"
#include "protocol/service.h"

namespace stockade::launcher {

using namespace std::chrono_literals;

Launcher::Launcher(const protocol::ServiceSpec& service_spec, std::vector<Fd> fds)
    : context_{service_spec}, front_(SiblingProgram(protocol::kServiceProgram).start([] {
        give_up_privilege(if_root(kFrontId));
      })) {
  callers_.caller_table();
  set_nonblocking(context_.news.reader.get());
  front_.channel.send(protocol::kServe, service_spec.front.members(), borrow(fds));
  fds.clear();
  front_.channel.expect(protocol::kReady);
  set_nonblocking(front_.channel.fd());
  take_up_queue();
}

// What an earlier launcher started counts as running, whatever the limits are now.
void Launcher::take_up_queue() {
  std::vector<store::QueueEntry> tickets;
  for (const std::string& id : context_.queue_store.queue()) {
    try {
      if (const Fd held = context_.queue_store.hold(id))
        tickets.push_back(store::QueueStore::read(held.get()));
      if (!tickets.empty()) tickets.back().request = {};
    } catch (const Error& error) {
      tell(error.at("warning: the queued task " + id));
    }
  }
  std::ranges::sort(tickets, {}, &store::QueueEntry::created);
  for (const store::QueueEntry& queue_entry : tickets) {
    const bool has_begun = context_.store.has_begun(queue_entry.id);
    Queue::Line& line = queue_.line_of(queue_entry.caller);
    if (!has_begun) line.waiting.push_back(queue_entry.id);
    if (has_begun) ++line.running;
    if (has_begun) start_task({queue_entry.caller, queue_entry.id});
  }
}

void Launcher::run() {
  for (;;) {
    start_tasks();
    if (const auto now = std::chrono::steady_clock::now(); now >= next_pruning_) {
      next_pruning_ = now + 1h;
      fork_child({Child::Kind::kPruning}, [this] {
        context_.queue_store.prune();
        return 0;
      });
    }
    std::array<pollfd, 3> ready = {{{signals_.get(), POLLIN, 0},
                                    {context_.news.reader.get(), POLLIN, 0},
                                    {front_.channel.fd(), POLLIN, 0}}};
    const bool is_stuck = std::ranges::any_of(
        queue_.lines(), [](const auto& line) { return !line.second.waiting.empty(); });
    check(retry([&] { return poll(ready.data(), ready.size(), is_stuck ? 1000 : -1); }), "wait");
    for (signalfd_siginfo delivered{};
         ready[0].revents && read(signals_.get(), &delivered, sizeof delivered) > 0;) {
      if (delivered.ssi_signo != SIGCHLD) return;
    }
    hear_news();
    if (ready[0].revents) reap();
    if (auto call = ready[2].revents ? front_.channel.receive() : std::nullopt)
      admit(std::move(*call));
    if (!front_.channel.at_end()) continue;
    if (front_.process.wait().code == 0) return;
    throw Error(format("{} died", protocol::kServiceProgram),
                "start the service again; it has lost no task");
  }
}

void Launcher::admit(Message call) {
  Channel line(call.take_fd(0));
  try {
    const std::string& token = call.body["token"].text();
    if (call.fds.size() > 1) refuse_tasks(call.fds[1].get(), front_.channel.fd());
    const protocol::CallerRights caller_rights =
        context_.service_spec.is_personal      ? callers_.named(policies::kOperatorName)
        : token.empty() && call.fds.size() > 1 ? callers_.at_end_of(call.fds[1].get())
                                               : callers_.with_token(token);
    call.fds.clear();
    if (calls_[caller_rights.name] == protocol::kMostCallsOfOne)
      throw protocol::Rejection(
          429, format("the caller has {} calls under way", protocol::kMostCallsOfOne),
          "let some end");
    const protocol::CallerTable& caller_table = callers_.caller_table();
    protocol::Job job{protocol::Job::Kind::kOneCall, caller_rights.name,
                      call.body["operation"].text(), call.body["task"].text()};
    job.is_queue_full =
        job.operation == protocol::kCreateTask && queue_.is_full_for(caller_rights, caller_table);
    for (const auto& [caller, tasks] : queue_.lines()) {
      if (caller_rights.sees_all || caller == caller_rights.name)
        job.counts[caller] = {tasks.waiting.size(), tasks.running};
    }
    const bool creates = job.operation == protocol::kCreateTask && !job.is_queue_full;
    fork_child({creates ? Child::Kind::kCreation : Child::Kind::kOther, caller_rights.name}, [&] {
      return Monitor(context_, caller_table, caller_rights, job).run(std::move(line));
    });
    ++calls_[caller_rights.name];
    if (creates) ++queue_.line_of(caller_rights.name).arriving;
  } catch (const protocol::Rejection& rejection) {
    rejection.send_to(line);
  } catch (const Error& error) {
    tell(error);
    protocol::unavailable().send_to(line);
  }
}

void Launcher::hear_news() {
  std::array<char, 4096> chunk;
  std::string lines;
  for (ssize_t size = 0; (size = read(context_.news.reader.get(), chunk.data(), chunk.size())) > 0;)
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
                          child.si_pid != 0 && child.si_pid != front_.process.pid();
       child = {}) {
    waitpid(child.si_pid, nullptr, 0);
    const auto ended = children_.extract(child.si_pid);
    if (!ended || ended.mapped().kind == Child::Kind::kPruning) continue;
    const auto& [kind, caller, id] = ended.mapped();
    Queue::Line& line = queue_.line_of(caller);
    --(kind == Child::Kind::kTask ? line.running : calls_[caller]);
    if (kind == Child::Kind::kCreation) --line.arriving;
    if (kind == Child::Kind::kTask && context_.queue_store.is_queued(id))
      line.waiting.push_front(id);  // It failed.
  }
}

// With a broken config.toml, or no room for a process, tasks wait.
void Launcher::start_tasks() {
  try {
    while (const std::optional<Queue::Entry> entry = queue_.next(callers_.caller_table()))
      start_task(*entry);
  } catch (const Error&) {
    return;
  }
}

void Launcher::start_task(const Queue::Entry& entry) {
  try {
    const protocol::CallerTable& caller_table = callers_.caller_table();
    protocol::CallerRights caller_rights = caller_table.seats.contains(entry.caller)
                                               ? caller_table.seats.at(entry.caller)
                                               : caller_table.stranger;
    caller_rights.name = entry.caller;
    const protocol::Job job{protocol::Job::Kind::kTask, entry.caller, "", entry.id};
    fork_child({Child::Kind::kTask, entry.caller, entry.id}, [&] {
      return Monitor(context_, caller_table, caller_rights, job).run(Channel(Fd()));
    });
  } catch (const Error&) {
    Queue::Line& line = queue_.line_of(entry.caller);
    --line.running;
    line.waiting.push_front(entry.id);
    throw;
  }
}

// A child dies with the launcher. The next one picks up from what is on the disk.
void Launcher::fork_child(Child child, const std::function<int()>& work) {
  const pid_t launcher = getpid();
  if (const pid_t pid = check(fork(), "start a monitor"); pid != 0)
    return void(children_[pid] = std::move(child));
  int code = 1;
  try {
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), "arm the parent-death signal");
    close(front_.channel.fd());
    mask_signals(SIG_SETMASK, {});
    if (getppid() == launcher) code = work();
  } catch (...) {
    tell(current_error());
  }
  if (code != 0 && child.kind == Child::Kind::kTask) sleep(1);  // It will be tried again.
  _exit(code);
}

}  // namespace stockade::launcher
