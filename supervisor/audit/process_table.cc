#include "supervisor/audit/process_table.h"

#include <sys/uio.h>

#include <cstring>

#include "base/os/fd.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostKnown = 8192;
constexpr auto kTrustedFor = std::chrono::seconds(1);      // Ids are used again.
constexpr auto kRememberedFor = std::chrono::seconds(10);  // How long an ended process is kept.
constexpr uint64_t kPage = 4096;               // The smallest on any supported architecture.
constexpr size_t kLongestArguments = 6 << 20;  // The kernel takes no more.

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

ProcessTable::Known ProcessTable::find(pid_t thread) {
  const auto known = known_.find(thread);
  const bool is_fresh = known != known_.end() && Clock::now() - known->second.seen < kTrustedFor;
  return is_fresh ? known->second : find_afresh(thread);
}

Actor ProcessTable::identify(pid_t process) {
  using Kind = Actor::Kind;
  if (process == 0) return {Kind::kOutsider};  // It is in no namespace that the supervisor sees.
  const auto namespace_of = [](pid_t pid) {
    struct stat status{};
    return stat(format("/proc/{}/ns/pid", pid).c_str(), &status) == 0 ? status.st_ino : 0;
  };
  if (namespace_ == 0) namespace_ = namespace_of(init_);
  if (const ino_t space = namespace_of(process); space != 0 && namespace_ != 0)
    return space == namespace_ ? Actor{Kind::kTask, find(process).pid} : Actor{Kind::kOutsider};
  // It has ended. If it was the task's, it may have been seen to run a program or open a file.
  const auto known = known_.find(process);
  if (known == known_.end() || Clock::now() - known->second.seen > kRememberedFor)
    return {Kind::kUnknown};
  return known->second.is_outsider ? Actor{Kind::kOutsider} : Actor{Kind::kTask, known->second.pid};
}

void ProcessTable::note_outsider(pid_t pid) {
  known_[pid] = {.is_outsider = true, .seen = Clock::now()};
}

void ProcessTable::note_program(pid_t thread) {
  known_[thread].has_program = true;
}

TaskPid ProcessTable::starter_of(const Known& process) {
  constexpr int kMostForks = 16;
  Known above = find(process.parent_on_host);
  for (int forks = 0; !above.has_program && above.pid > 1 && forks < kMostForks; ++forks)
    above = find(above.parent_on_host);
  return above.pid;
}

ProcessTable::Known ProcessTable::find_afresh(pid_t thread) {
  if (known_.size() == kMostKnown) known_.clear();
  Known& known = known_[thread];
  known.seen = Clock::now();
  const Fd file(open(format("/proc/{}/status", thread).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> status;
  const ssize_t size = file ? read(file.get(), status.data(), status.size()) : 0;
  const std::string_view text(status.data(), std::max<ssize_t>(size, 0));
  const std::vector<pid_t> ids = numbers_of(text, "\nNStgid:");
  if (ids.empty() || ids[0] == 0) return known;
  known.is_outsider = ids.size() == 1;
  const TaskPid pid = known.is_outsider ? TaskPid() : ids[1];
  known.has_program = known.has_program && known.pid == pid;
  known.pid = pid;
  known.on_host = ids[0];
  known.parent_on_host = numbers_of(text, "\nPPid:").at(0);
  return known;
}

bool ThreadMemory::is_readable() const {
  char byte = 0;
  const iovec ours{&byte, 1};
  const iovec nowhere{nullptr, 1};
  return process_vm_readv(thread_, &ours, 1, &nowhere, 1, 0) >= 0 || errno != EPERM;
}

std::string_view ThreadMemory::rest_of_page(uint64_t address) {
  constexpr size_t kMostKept = 16;
  const uint64_t start = address - (address % kPage);
  if (!pages_.contains(start)) {
    if (pages_.size() == kMostKept) pages_.clear();
    std::string page(kPage, '\0');
    const iovec ours{page.data(), kPage};
    const iovec theirs{reinterpret_cast<void*>(start), kPage};  // NOLINT(performance-no-int-to-ptr)
    check(process_vm_readv(thread_, &ours, 1, &theirs, 1, 0), "read a call's arguments");
    pages_[start] = std::move(page);
  }
  return std::string_view(pages_[start]).substr(address - start);
}

std::string ThreadMemory::bytes(uint64_t address, size_t size) {
  std::string read;
  while (read.size() < size)
    read += rest_of_page(address + read.size()).substr(0, size - read.size());
  return read;
}

std::string ThreadMemory::text(uint64_t address, size_t longest) {
  for (std::string read; read.size() < longest;) {
    const std::string_view more = rest_of_page(address + read.size());
    const size_t end = more.find('\0');
    read += more.substr(0, end);
    if (end != std::string_view::npos) return read;
  }
  throw Error::from_errno(longest == kLongestArguments ? E2BIG : ENAMETOOLONG,
                          "read a call's arguments");
}

std::vector<std::string> ThreadMemory::arguments(uint64_t address) {
  std::vector<std::string> words;
  for (size_t size = 0; address != 0; address += sizeof address) {
    uint64_t word = 0;
    std::memcpy(&word, bytes(address, sizeof word).data(), sizeof word);
    if (word == 0) break;
    size += sizeof word + words.emplace_back(text(word, kLongestArguments)).size();
    if (size > kLongestArguments) throw Error::from_errno(E2BIG, "read a call's arguments");
  }
  return words;
}

}  // namespace stockade::supervisor
