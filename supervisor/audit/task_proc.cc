#include "supervisor/audit/task_proc.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/os/sockets.h"
#include "base/os/tree.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

// A process can end or become unreadable at any time, so these two return nothing on an error.
std::vector<std::string> numbers_in(int proc, const std::string& path) {
  try {
    std::vector<std::string> names =
        list_directory(open_at(proc, path, O_PATH | O_DIRECTORY).get());
    std::erase_if(names, [](const std::string& name) { return !parse_number<int>(name); });
    return names;
  } catch (const Error&) {
    return {};
  }
}

std::string text_of_proc(int proc, const std::string& path) {
  try {
    return read_file(proc, path);
  } catch (const Error&) {
    return {};
  }
}

uint32_t from_hex(std::string_view digits) {
  uint32_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number, 16);
  return number;
}

// /proc/net writes the address in words of the host's byte order, a colon and the port.
SocketAddress parse_table_address(std::string_view text) {
  const size_t colon = std::min(text.find(':'), size_t{32});
  SocketAddress parsed{
      Address::v4(0),
      static_cast<uint16_t>(from_hex(text.substr(std::min(colon + 1, text.size()))))};
  const size_t words = std::min(colon, text.size()) / 8;
  for (size_t index = 0; index < words; ++index) {
    const uint32_t word = from_hex(text.substr(index * 8, 8));
    std::memcpy(&parsed.address.bytes.at(16 - (4 * (words - index))), &word, sizeof word);
  }
  return parsed;
}

// A read that reaches the end of a TCP table walks the host's whole hash table, which takes
// milliseconds. The kernel fills a page unless the table has ended, so a short read is the last.
std::string read_socket_table(int proc, const std::string& path) {
  const Fd table(openat(proc, path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> page{};
  for (bool is_full = static_cast<bool>(table); is_full;) {
    const ssize_t size = retry([&] { return read(table.get(), page.data(), page.size()); });
    if (size > 0) text.append(page.data(), size);
    is_full = size > static_cast<ssize_t>(page.size() / 2);
  }
  return text;
}

// Returns the sockets as the links in /proc/PID/fd name them: "socket:[INODE]".
std::set<std::string> sockets_connected_to(int proc, const std::string& address) {
  constexpr size_t kRemote = 2;
  constexpr size_t kInode = 9;
  std::set<std::string> sockets;
  for (const char* table : {"1/net/udp", "1/net/tcp", "1/net/udp6", "1/net/tcp6"}) {
    if (std::string_view(table).ends_with("tcp6") &&
        text_of_proc(proc, "1/net/sockstat6").starts_with("TCP6: inuse 0\n"))
      continue;
    const std::string text = read_socket_table(proc, table);
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> words = split(line, ' ');
      if (words.size() > kInode && words[kInode] != "0" &&
          parse_table_address(words[kRemote]).text() == address)
        sockets.insert(format("socket:[{}]", words[kInode]));
    }
  }
  return sockets;
}

}  // namespace

TaskPid process_connected_to(int proc, const std::string& address) {
  const std::set<std::string> sockets = sockets_connected_to(proc, address);
  if (sockets.empty()) return std::nullopt;
  std::set<std::string> found;
  TaskPid owner;
  for (const std::string& process : numbers_in(proc, ".")) {
    for (const std::string& fd : numbers_in(proc, process + "/fd")) {
      std::array<char, 32> link{};
      if (readlinkat(proc, format("{}/fd/{}", process, fd).c_str(), link.data(), link.size() - 1) <
              0 ||
          !sockets.contains(link.data()))
        continue;
      if (owner && owner != parse_number<pid_t>(process)) return std::nullopt;
      owner = parse_number<pid_t>(process);
      found.insert(link.data());
    }
  }
  return found == sockets ? owner : std::nullopt;
}

WorkDone work_done_by(int proc) {
  constexpr size_t kWritten = 1;    // The line "wchar: N".
  constexpr size_t kOwnTicks = 12;  // Counted from the field after the name.
  constexpr size_t kChildrensTicks = 14;
  const int64_t tick = 1'000'000 / sysconf(_SC_CLK_TCK);
  const auto number = [](std::string_view text) { return parse_number<int64_t>(text).value_or(0); };
  WorkDone work;
  for (const std::string& process : numbers_in(proc, ".")) {
    const std::string io = text_of_proc(proc, process + "/io");
    if (const auto lines = split(io, '\n'); lines.size() > kWritten)
      work.written_bytes += number(split(lines[kWritten], ' ').back());
    const std::string status = text_of_proc(proc, process + "/stat");
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    if (fields.size() > kChildrensTicks)
      work.kernel_microseconds +=
          tick * (number(fields[kOwnTicks]) + number(fields[kChildrensTicks]));
  }
  return work;
}

void for_each_unlinked_file(int proc, const std::function<void(int file)>& take) {
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& process : numbers_in(proc, ".")) {
    for (const std::string& fd : numbers_in(proc, process + "/fd")) {
      const Fd file(openat(proc, format("{}/fd/{}", process, fd).c_str(), O_PATH | O_CLOEXEC));
      struct stat status{};
      if (file && fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
          status.st_nlink == 0 && seen.emplace(status.st_dev, status.st_ino).second)
        take(file.get());
    }
  }
}

std::string scheduling_snapshot(int proc) {
  std::string snapshot;
  for (const std::string& process : numbers_in(proc, ".")) {
    for (const std::string& thread : numbers_in(proc, process + "/task")) {
      const std::string status = text_of_proc(proc, format("{}/task/{}/status", process, thread));
      const size_t switches = status.find("\nvoluntary_ctxt_switches:");
      if (switches == std::string::npos || status.find("\nState:\tR") != std::string::npos)
        return {};
      snapshot += thread + status.substr(switches);
    }
  }
  return snapshot;
}

}  // namespace stockade::supervisor
