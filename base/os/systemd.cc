// Speaks just enough D-Bus for one call. libsystemd cannot be linked into a static program.

#include "base/os/systemd.h"

#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/caller.h"
#include "base/os/sockets.h"
#include "base/path.h"

namespace stockade {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string manager_socket() {
  const std::string runtime = getuid() == 0 ? "/run" : environment_variable("XDG_RUNTIME_DIR");
  return runtime.starts_with('/') ? join_path(runtime, "systemd/private") : "";
}

// Writes values in D-Bus's wire format.
struct BusWriter {
  std::string bytes;

  void align(size_t size) { bytes.resize((bytes.size() + size - 1) / size * size); }
  template <typename Number>
  void number(Number value) {
    align(sizeof value);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void text(std::string_view value) {
    number<uint32_t>(value.size());
    bytes.append(value) += '\0';
  }
  void signature(std::string_view value) {
    number<uint8_t>(value.size());
    bytes.append(value) += '\0';
  }
  void array(size_t alignment, const std::function<void()>& write_items) {
    number<uint32_t>(0);
    const size_t length_at = bytes.size() - sizeof(uint32_t);
    align(alignment);
    const size_t start = bytes.size();
    write_items();
    const uint32_t length = bytes.size() - start;
    std::memcpy(&bytes[length_at], &length, sizeof length);
  }
  // Begins an item of a(sv), or of a header's a(yv).
  BusWriter& property(std::string_view name, std::string_view type) {
    align(8);
    text(name);
    signature(type);
    return *this;
  }
  BusWriter& field(uint8_t code, std::string_view type) {
    align(8);
    number(code);
    signature(type);
    return *this;
  }
};

std::string call_for_scope(pid_t pid, const SystemdScope& scope, bool has_oom_policy) {
  BusWriter body;
  body.text(scope.name);
  body.text("fail");
  body.array(8, [&] {
    body.property("PIDs", "au").array(4, [&] { body.number<uint32_t>(pid); });
    body.property("Delegate", "b").number<uint32_t>(1);
    body.property("TasksMax", "t").number<uint64_t>(UINT64_MAX);
    body.property("CollectMode", "s").text("inactive-or-failed");
    if (has_oom_policy) body.property("OOMPolicy", "s").text("continue");
    if (!scope.slice.empty()) body.property("Slice", "s").text(scope.slice);
  });
  body.array(8, [] {});

  BusWriter call{{'l', 1, 0, 1}};  // Little-endian, a method call, no flags, version 1.
  call.number<uint32_t>(body.bytes.size());
  call.number<uint32_t>(has_oom_policy ? 1 : 2);  // Its serial number.
  call.array(8, [&] {
    call.field(1, "o").text("/org/freedesktop/systemd1");
    call.field(2, "s").text("org.freedesktop.systemd1.Manager");
    call.field(3, "s").text("StartTransientUnit");
    call.field(8, "g").signature("ssa(sv)a(sa(sv))");
  });
  call.align(8);
  return call.bytes + body.bytes;
}

std::string receive_exactly(int bus, size_t size) {
  std::string bytes(size, '\0');
  if (retry([&] { return recv(bus, bytes.data(), size, MSG_WAITALL); }) != std::ssize(bytes))
    throw Error("systemd did not answer");
  return bytes;
}

// Returns false at an error, and true once the job that starts the scope has ended.
bool await_scope(int bus, const std::string& name) {
  constexpr char kError = 3;
  for (;;) {
    const std::string start = receive_exactly(bus, 16);
    std::array<uint32_t, 4> words;
    std::memcpy(words.data(), start.data(), start.size());
    const std::string rest = receive_exactly(bus, ((size_t{words[3]} + 7) / 8 * 8) + words[1]);
    if (start[1] == kError) return false;
    if (rest.find("JobRemoved") != std::string::npos && rest.find(name) != std::string::npos)
      return true;
  }
}

}  // namespace

bool has_systemd_scopes() {
  struct statfs status{};
  return statfs("/sys/fs/cgroup", &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC &&
         access(manager_socket().c_str(), W_OK) == 0;
}

bool move_to_scope(pid_t pid, const SystemdScope& scope) try {
  const Fd bus = connect_to_path(manager_socket());
  const timeval patience{.tv_sec = 25};
  check(setsockopt(bus.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "set a timer");
  write_all(bus.get(),
            format("{}AUTH EXTERNAL {}\r\nBEGIN\r\n", '\0', hex(std::to_string(getuid()))));
  if (receive_exactly(bus.get(), 3) != "OK ") return false;
  receive_exactly(bus.get(), 34);  // The bus's id, and the end of the line.
  // By default systemd would stop the whole scope when one process in it is killed for memory.
  // Before version 253 it has no such setting for scopes, and does not.
  for (const bool has_oom_policy : {true, false}) {
    write_all(bus.get(), call_for_scope(pid, scope, has_oom_policy));
    if (await_scope(bus.get(), scope.name))
      return read_file(AT_FDCWD, format("/proc/{}/cgroup", pid)).ends_with(scope.name + "\n");
  }
  return false;
} catch (const Error&) {
  return false;
}

}  // namespace stockade
