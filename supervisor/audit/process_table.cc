#include "supervisor/audit/process_table.h"

#include <unistd.h>

#include <array>

#include "base/os/fd.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostCached = 8192;
constexpr auto kTrustedFor = std::chrono::seconds(1);      // The kernel reuses pids.
constexpr auto kRememberedFor = std::chrono::seconds(10);  // How long an ended process is kept.

// The numbers on one line of /proc/PID/status.
std::vector<pid_t> numbers_of(std::string_view status, std::string_view lead) {
  status.remove_prefix(std::min(status.size(), status.find(lead)));
  std::vector<pid_t> numbers;
  for (const std::string_view word : split(status.substr(0, status.find('\n', 1)), '\t')) {
    if (const auto number = parse_number<pid_t>(word)) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

ProcessTable::ProcessInfo ProcessTable::find(pid_t thread) {
  const auto known = cache_.find(thread);
  const bool is_fresh = known != cache_.end() && Clock::now() - known->second.seen < kTrustedFor;
  return is_fresh ? known->second : reread(thread);
}

Actor ProcessTable::identify(pid_t process) {
  using Kind = Actor::Kind;
  if (process == 0) return {Kind::kExternal};  // Outside the supervisor's pid namespace.
  const auto namespace_of = [](pid_t pid) {
    struct stat status{};
    return stat(format("/proc/{}/ns/pid", pid).c_str(), &status) == 0 ? status.st_ino : 0;
  };
  if (pid_namespace_ == 0) pid_namespace_ = namespace_of(init_);
  if (const ino_t space = namespace_of(process); space != 0 && pid_namespace_ != 0)
    return space == pid_namespace_ ? Actor{Kind::kTask, find(process).pid} : Actor{Kind::kExternal};
  // The process has ended. It is in the cache if it lately ran a program or opened a file.
  const auto known = cache_.find(process);
  if (known == cache_.end() || Clock::now() - known->second.seen > kRememberedFor)
    return {Kind::kUnknown};
  return known->second.is_external ? Actor{Kind::kExternal} : Actor{Kind::kTask, known->second.pid};
}

void ProcessTable::mark_external(pid_t pid) {
  cache_[pid] = {.is_external = true, .seen = Clock::now()};
}

void ProcessTable::mark_executed(pid_t thread) {
  cache_[thread].has_executed = true;
}

TaskPid ProcessTable::starter_of(const ProcessInfo& process) {
  constexpr int kMostForks = 16;
  ProcessInfo above = find(process.parent_on_host);
  for (int forks = 0; !above.has_executed && above.pid > 1 && forks < kMostForks; ++forks)
    above = find(above.parent_on_host);
  return above.pid;
}

ProcessTable::ProcessInfo ProcessTable::reread(pid_t thread) {
  if (cache_.size() == kMostCached) cache_.clear();
  ProcessInfo& known = cache_[thread];
  known.seen = Clock::now();
  const Fd file(open(format("/proc/{}/status", thread).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> status;
  const ssize_t size = file ? read(file.get(), status.data(), status.size()) : 0;
  const std::string_view text(status.data(), std::max<ssize_t>(size, 0));
  const std::vector<pid_t> ids = numbers_of(text, "\nNStgid:");
  if (ids.empty() || ids[0] == 0) return known;
  known.is_external = ids.size() == 1;
  const TaskPid pid = known.is_external ? TaskPid() : ids[1];
  known.has_executed = known.has_executed && known.pid == pid;
  known.pid = pid;
  known.on_host = ids[0];
  known.parent_on_host = numbers_of(text, "\nPPid:").at(0);
  return known;
}

}  // namespace stockade::supervisor
