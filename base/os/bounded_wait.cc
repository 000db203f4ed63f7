#include "base/os/bounded_wait.h"

#include <poll.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace stockade {
namespace {

using namespace std::chrono_literals;

// Returns "" if the process has gone, or this user may not see it.
std::string read_proc(const std::string& path) try {
  const Fd file(open(("/proc/" + path).c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_all(file.get()) : "";
} catch (const Error&) {
  return {};
}

// Returns the state letter that ps shows, or 0 if the state cannot be read.
char process_state(pid_t pid) {
  const std::string status = read_proc(format("{}/stat", pid));
  const size_t name_end = status.rfind(") ");
  return name_end == std::string::npos ? '\0' : status[name_end + 2];
}

struct Activity {
  std::string counters;  // This text changes whenever one of the processes runs.
  bool is_busy = false;  // One of the processes is waiting for a processor or a disk.
};

Activity activity_of(std::vector<pid_t> processes) {
  constexpr size_t kMostProcesses = 256;
  Activity activity;
  for (size_t next = 0; next < std::min(processes.size(), kMostProcesses); ++next) {
    const pid_t pid = processes[next];
    const char state = process_state(pid);
    activity.is_busy = activity.is_busy || state == 'R' || state == 'D';
    activity.counters += read_proc(format("{}/stat", pid)) + read_proc(format("{}/schedstat", pid));
    const std::string children = read_proc(format("{0}/task/{0}/children", pid));
    for (const std::string_view child : split(children, ' '))
      processes.push_back(parse_number<pid_t>(child).value_or(0));
  }
  return activity;
}

std::string process_label(pid_t pid) {
  constexpr size_t kLongest = 200;
  std::string words = read_proc(format("{}/cmdline", pid));
  // Only two words are shown, because the rest may be private to another caller.
  const std::vector<std::string_view> parts = split(words, '\0');
  std::string name(parts.empty() ? "" : parts[0].substr(parts[0].rfind('/') + 1));
  if (parts.size() > 1) name += format(" {}", parts[1]);
  return format("process {} ({})", pid, name.substr(0, kLongest));
}

}  // namespace

BoundedWait::BoundedWait(std::string what, Processes awaited, WaitNotice notice, WaitLimits limits)
    : what_(std::move(what)),
      awaited_(std::move(awaited)),
      notice_(std::move(notice)),
      limits_(limits) {}

void BoundedWait::pause() {
  std::this_thread::sleep_for(
      std::clamp<Clock::duration>((Clock::now() - began_) / 16, 500us, 10ms));
  check_progress();
}

void BoundedWait::until_readable(int fd) {
  constexpr int kSliceMs = 250;
  pollfd ready{fd, POLLIN, 0};
  while (check(retry([&] { return poll(&ready, 1, kSliceMs); }), "wait for {}", what_) == 0)
    check_progress();
}

void BoundedWait::check_progress() {
  const Clock::time_point now = Clock::now();
  if (now - last_check_ < 1s) return;
  last_check_ = now;
  const std::vector<pid_t> awaited = awaited_();
  const auto give_up = [&](const std::string& why, const std::string& cure) {
    return Error(ErrorKind::kConflict, format("gave up waiting for {}: {}", what_, why), cure,
                 ETIMEDOUT);
  };

  const auto stopped =
      std::ranges::find_if(awaited, [](pid_t pid) { return process_state(pid) == 'T'; });
  checks_while_stopped_ = stopped == awaited.end() ? 0 : checks_while_stopped_ + 1;
  if (checks_while_stopped_ > 2) {
    throw give_up(
        process_label(*stopped) + " is stopped",
        format("let it go on with kill -CONT {0}, or end it with kill -KILL {0}", *stopped));
  }

  Activity activity = activity_of(awaited);
  const bool is_visible = !activity.counters.empty();
  if (activity.is_busy || activity.counters != last_activity_) last_progress_ = now;
  last_activity_ = std::move(activity.counters);
  // A process in another PID namespace may be at work unseen.
  const Clock::duration idle_limit = is_visible ? limits_.idle : limits_.idle + 1min;
  const bool is_idle = now - last_progress_ > idle_limit;
  if (!is_idle && now - began_ < limits_.total) {
    if (now - began_ > limits_.idle + 5s && notice_)
      std::exchange(notice_, nullptr)("still waiting for " + what_);
    return;
  }
  const auto seconds = (now - began_) / 1s;
  if (!is_visible) {
    throw give_up(format("nothing came of it in {}s", seconds),
                  "try again when other stockade commands have ended");
  }
  if (is_idle) {
    throw give_up(process_label(awaited.front()) + " is doing nothing",
                  "if its output goes to a pager, quit the pager; otherwise end that process");
  }
  throw give_up(format("{} is still at work after {}s", process_label(awaited.front()), seconds),
                "try again later, or end that process");
}

std::vector<pid_t> lock_holders(int fd) {
  const struct stat status = status_of(fd);
  const std::string file =
      format("{:02x}:{:02x}:{}", major(status.st_dev), minor(status.st_dev), status.st_ino);
  std::vector<pid_t> holders;
  const std::string locks = read_proc("locks");
  for (const std::string_view line : split(locks, '\n')) {  // 1: FLOCK ADVISORY WRITE PID FILE ...
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 6 || fields[1] != "FLOCK" || fields[5] != file) continue;
    const pid_t pid = parse_number<pid_t>(fields[4]).value_or(0);
    if (pid > 0 && pid != getpid()) holders.push_back(pid);
  }
  return holders;
}

void lock_or_give_up(int fd, int operation, const std::string& what, const WaitNotice& notice,
                     WaitLimits limits) {
  BoundedWait wait(what, [fd] { return lock_holders(fd); }, notice, limits);
  while (!lock(fd, operation | LOCK_NB)) wait.pause();
}

}  // namespace stockade
