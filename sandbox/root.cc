#include "sandbox/root.h"

#include <array>

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/skeleton.h"

namespace stockade::sandbox {
namespace {

Mount make_tmpfs() {
  return Mount::create("tmpfs", {{"mode", "755"}}, kWritableMount);
}

bool is_directory(int fd) {
  return S_ISDIR(status_of(fd).st_mode);
}

}  // namespace

Root::Root(const Plan& plan, Fd image)
    : is_image_(image),
      is_read_only_(!image || (plan.container && plan.container->is_read_only)),
      root_(image ? Mount(std::move(image)) : make_tmpfs()) {
  // Path lookups start beneath a mount on "/", so the host's paths still lead to the host.
  root_.attach(AT_FDCWD, "/");
  if (is_image_) {
    if (plan.container) {
      name_hosts(*plan.container);
    } else {
      add_account("/etc/passwd", plan.identity.inside.uid, passwd_line(plan));
      add_account("/etc/group", plan.identity.inside.gid, group_line(plan));
    }
    pin("/run");  // Or the task could put programs of its own in Stockade's place.
    add_own_directory("run/stockade");
  } else {
    build_system(root_.fd(), plan);
  }
  if (is_image_) {
    const Mount dev = make_tmpfs();  // Root inside may add to it, as syslog does.
    dev.attach(root_.fd(), "dev");
    build_dev(dev.fd());
  } else {
    build_dev(make_directory(root_.fd(), "dev", 0755).get());
  }
  add_kernel_views(root_.fd());
  if (plan.container && !plan.nested) link_streams_of_init();
  if (is_image_) write_setting(root_.fd(), "proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
  add_own_directory("sys/fs/cgroup");
  for (const std::string& path : plan.directories) make_mount_point(path, true);
  // The task's host uid is the caller's, so the caller's keys would be listed. A nested sandbox
  // cannot mount a /proc of its own if part of this one is covered.
  if (!plan.identity.first_leased_id && !plan.nested) cover("/proc/keys");
}

int Root::add_own_directory(const char* path) {
  own_.emplace_back(make_tmpfs()).attach(root_.fd(), path);
  return own_.back().fd();
}

// Programs in containers log to /proc/1/fd/1. Here the command is process 2.
void Root::link_streams_of_init() {
  const int links = add_own_directory("proc/1/fd");
  for (const char* fd : {"0", "1", "2"})
    check(symlinkat(format("/proc/2/fd/{}", fd).c_str(), links, fd), "link the command's streams");
}

// These stay files of the image, since programs in containers edit them.
void Root::name_hosts(const Container& container) const {
  const auto replace = [&](const char* path, const std::string& text) {
    const Fd file = resolve(path, O_NOFOLLOW);
    if (file && S_ISREG(status_of(file.get()).st_mode))
      write_all(open_at(AT_FDCWD, proc_path(file.get()), O_WRONLY | O_TRUNC).get(), text);
  };
  if (container.hostname.empty()) return;
  replace("/etc/hostname", container.hostname + "\n");
  replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n" + container.hosts);
}

// Git and ssh refuse a user with no name, and adduser would give its id away.
void Root::add_account(const char* table, uint32_t id, const std::string& line) const {
  const Fd file = resolve(table, 0);
  if (!file || !S_ISREG(status_of(file.get()).st_mode)) return;
  const std::string text = read_file(AT_FDCWD, proc_path(file.get()));
  for (const std::string_view entry : split(text, '\n')) {
    const size_t password_end = entry.find(':', entry.find(':') + 1);
    if (entry.substr(password_end + 1).starts_with(format("{}:", id))) return;
  }
  write_all(open_at(AT_FDCWD, proc_path(file.get()), O_WRONLY | O_APPEND).get(),
            text.empty() || text.ends_with('\n') ? line : "\n" + line);
}

// Opens a path inside the new root. Returns an empty Fd if there is no such path.
Fd Root::resolve(const std::string& target, int flags) const {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_PATH | O_CLOEXEC),
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  long fd = -1;
  do {  // EAGAIN: something was renamed somewhere while ".." was being followed.
    fd = syscall(SYS_openat2, root_.fd(), target.c_str(), &how, sizeof how);
  } while (fd < 0 && errno == EAGAIN);
  return fd < 0 && (errno == ENOENT || errno == ENOTDIR) ? Fd() : Fd(check(fd, "find {}", target));
}

Fd Root::make_mount_point(const std::string& target, bool directory) const {
  if (Fd point = resolve(target, 0)) return point;
  const Fd parent = make_mount_point(parent_path(target), true);
  const std::string name = base_name(target);
  // The mode 0 and the time 0 mark the file as a mount point, which no layer of an image gets.
  check(directory ? mkdirat(parent.get(), name.c_str(), 0755)
                  : mknodat(parent.get(), name.c_str(), S_IFREG | (is_image_ ? 0 : 0644), 0),
        "make the mount point {}", target);
  const std::array<timespec, 2> times{};
  if (is_image_ && !directory)
    check(utimensat(parent.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}",
          target);
  return open_at(parent.get(), name, O_PATH | O_NOFOLLOW);
}

void Root::attach(const Mount& mount, const std::string& target) const {
  try {
    const Fd point = make_mount_point(target, is_directory(mount.fd()));
    if (is_directory(point.get()) != is_directory(mount.fd())) {
      throw Error("a file and a directory cannot stand in for each other");
    }
    mount.attach(point.get());
  } catch (const Error& error) {
    const Error placed = error.at(format("inside, at {}", target));
    throw error.cure().empty() ? placed.with_cure("give it another place, as PATH:INSIDE") : placed;
  }
}

void Root::place(const std::string& bytes, const std::vector<std::string>& targets) const {
  const Fd directory = make_mount_point("/run/stockade/.files", true);
  const std::string name = std::to_string(list_directory(directory.get()).size());
  create_file(directory.get(), name, bytes, bytes.starts_with("#!") ? 0555 : 0444);
  for (const std::string& target : targets) {
    if (&target == targets.data() || resolve(target, 0))
      attach(Mount::bind(directory.get(), name, kReadOnlyMount), target);
  }
}

void Root::add_link(const std::string& target, const std::string& destination) const {
  const Fd parent = make_mount_point(parent_path(target), true);
  const std::string name = base_name(target);
  // An earlier run of the task may have left a mount point there.
  const std::optional<struct stat> status = status_at(parent.get(), name);
  if (status &&
      (!S_ISDIR(status->st_mode) || unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) < 0))
    return;
  check(symlinkat(destination.c_str(), parent.get(), name.c_str()), "make the link {}", target);
}

void Root::pin(const std::string& target) const {
  const Fd point = resolve(target, O_NOFOLLOW);
  if (point && S_ISLNK(status_of(point.get()).st_mode))
    throw Error(format("inside, {} has become a link", target), "start a new task");
  if (point) Mount::bind(point.get(), "", 0, Mount::Depth::kWithSubmounts).attach(point.get());
}

void Root::cover(const std::string& target) const {
  const Fd point = resolve(target, O_NOFOLLOW);
  if (!point) return;
  const bool directory = is_directory(point.get());
  const Fd blank =
      make_mount_point(directory ? "/run/stockade/.empty" : "/run/stockade/.hidden", directory);
  if (!directory)
    check(fchmodat(make_mount_point("/run/stockade", true).get(), ".hidden", 0, 0),
          "lock a blank file");
  Mount::bind(blank.get(), "", kReadOnlyMount).attach(point.get());
}

void Root::enter() const {
  for (const Mount& mount : own_) mount.make_read_only();
  if (is_read_only_) root_.make_read_only();
  check(fchdir(root_.fd()), "enter the new root");
  if (syscall(SYS_pivot_root, ".", ".") < 0) {
    throw Error::from_errno(errno, "pivot into the new root")
        .with_cure("run from a mounted root file system, not an initramfs or a chroot");
  }
  check(umount2(".", MNT_DETACH), "detach the host's mounts");
}

}  // namespace stockade::sandbox
