#include "sandbox/skeleton.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"
#include "sandbox/etc.h"
#include "sandbox/mount.h"

namespace stockade::sandbox {
namespace {

constexpr auto kDevices =
    std::to_array<const char*>({"null", "zero", "full", "random", "urandom", "tty"});

void add_directory(int parent, const char* name) {
  check(mkdirat(parent, name, 0755), "make the directory {}", name);
}

void add_link(int parent, const std::string& name, const std::string& target) {
  check(symlinkat(target.c_str(), parent, name.c_str()), "make the link {}", name);
}

void add_mount_point(int parent, const std::string& name, mode_t type) {
  const auto make = [&] {
    return S_ISDIR(type) ? mkdirat(parent, name.c_str(), 0755)
                         : mknodat(parent, name.c_str(), S_IFREG | 0644, 0);
  };
  int result = make();
  if (result < 0 && errno == ENOENT) {
    add_mount_point(parent, parent_path(name), S_IFDIR);
    result = make();
  }
  check(result, "make the mount point {}", name);
}

// Fills in `status`. Returns false if the path is missing, or out of this process's reach.
bool look_at(int directory, const std::string& name, int flags, struct stat& status) {
  const int result = fstatat(directory, name.c_str(), &status, flags);
  if (result < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return false;
  check(result, "look at {}", name);
  return true;
}

// Shows an entry of a host directory, read-only, if everyone may read it. A link into /usr stays
// a link, since programs take the time zone's name from it; any other is followed.
void show(int host, int inside, const std::string& name) {
  struct stat status{};
  if (!look_at(host, name, AT_SYMLINK_NOFOLLOW, status)) return;
  if (S_ISLNK(status.st_mode)) {
    const std::string target = read_link(host, name);
    const bool is_top_level = name.find('/') == std::string::npos;
    if (is_top_level && normal_path("/" + target).starts_with("/usr/")) {
      return add_link(inside, name, target);
    }
    if (!look_at(host, name, 0, status)) return;
  }
  if (!(status.st_mode & S_IROTH) || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))) return;
  // A small file is copied sooner than it is mounted, watched and unmounted.
  constexpr off_t kLargestCopied = 16 << 10;
  if (S_ISREG(status.st_mode) && status.st_size <= kLargestCopied &&
      name.find('/') == std::string::npos)
    return create_file(inside, name, read_file(host, name), 0644);
  add_mount_point(inside, name, status.st_mode);
  Mount::bind(host, name, kReadOnlyMount, Mount::Depth::kWithSubmounts).attach(inside, name);
}

// A colon or a line break would begin another field.
std::string account_field(std::string text) {
  std::erase_if(text, [](char c) { return c == ':' || c == '\n'; });
  return text;
}

void write_accounts(int etc, const Plan& plan) {
  const auto [uid, gid] = plan.identity.inside;
  std::string passwd = passwd_line(plan);
  std::string group = group_line(plan);
  for (const auto& [on_host, inside] : plan.identity.host_groups)
    group += format("group{}:x:{}:\n", on_host, inside);
  if (uid != 0) passwd += "root:x:0:0::/root:/bin/sh\n";
  if (gid != 0) group += "root:x:0:\n";
  create_file(etc, "passwd", passwd + "nobody:x:65534:65534::/nonexistent:/bin/false\n", 0644);
  create_file(etc, "group", group + "nogroup:x:65534:\n", 0644);
}

void build_etc(int root, const Plan& plan) {
  const Fd host = open_at(AT_FDCWD, "/etc", O_PATH | O_DIRECTORY);
  const Fd etc = make_directory(root, "etc", 0755);
  for (const char* name : kEtcEntries) show(host.get(), etc.get(), name);
  for (const std::string& name : list_directory(host.get())) {
    for (const std::string_view prefix : kEtcPrefixes) {
      if (name.starts_with(prefix)) show(host.get(), etc.get(), name);
    }
  }
  write_accounts(etc.get(), plan);
  for (const auto& [name, text] : kNetworkFiles) create_file(etc.get(), name, text, 0644);
  create_file(etc.get(), "nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", 0644);
  add_link(etc.get(), "mtab", "../proc/self/mounts");
  copy_tool_settings(host.get(), etc.get(), plan.linked_settings);
}

// Mounts a fresh /proc or /sys. The kernel allows that only to a process that can see all of an
// existing one. The host's own would show its processes and devices, so there is no fallback.
void add_kernel_view(int root, const char* type, const char* name, uint64_t attributes) {
  try {
    Mount::create(type, {}, attributes | MOUNT_ATTR_NOEXEC).attach(root, name);
  } catch (const Error& error) {
    if (error.code() != EPERM) throw;
    throw Error(
        format("cannot mount a fresh /{0}, because part of this host's /{0} is masked", name),
        "unmask it; for Docker, --security-opt systempaths=unconfined");
  }
}

// Landlock lets mq_open work only if a rule can name the queues' root.
void add_message_queues(int dev) {
  add_directory(dev, "mqueue");
  try {
    Mount::create("mqueue", {}, kWritableMount).attach(dev, "mqueue");
  } catch (const Error& error) {
    if (error.code() != ENODEV) throw;  // The kernel has none.
  }
}

}  // namespace

std::string passwd_line(const Plan& plan) {
  return format("{}:x:{}:{}::{}:/bin/sh\n", account_field(plan.user_name), plan.identity.inside.uid,
                plan.identity.inside.gid, account_field(plan.home));
}

std::string group_line(const Plan& plan) {
  return format("{}:x:{}:\n", account_field(plan.user_name), plan.identity.inside.gid);
}

void build_system(int root, const Plan& plan) {
  const Fd host = open_at(AT_FDCWD, "/", O_PATH | O_DIRECTORY);
  for (const char* name : kSystemDirectories) show(host.get(), root, name);
  build_etc(root, plan);
  for (const char* name : {"proc", "sys", "run", "var", "var/empty"}) add_directory(root, name);
}

void build_dev(int dev) {
  for (const char* name : kDevices) {
    add_mount_point(dev, name, S_IFREG);
    Mount::bind(AT_FDCWD, join_path("/dev", name), kDeviceMount).attach(dev, name);
  }
  add_directory(dev, "pts");
  Mount::create("devpts", {{"ptmxmode", "666"}, {"mode", "620"}, {"max", "256"}},
                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC)
      .attach(dev, "pts");
  add_directory(dev, "shm");
  Mount::create("tmpfs", {{"mode", "1777"}}, kWritableMount).attach(dev, "shm");
  add_message_queues(dev);
  add_link(dev, "ptmx", "pts/ptmx");
  add_link(dev, "fd", "/proc/self/fd");
  add_link(dev, "stdin", "/proc/self/fd/0");
  add_link(dev, "stdout", "/proc/self/fd/1");
  add_link(dev, "stderr", "/proc/self/fd/2");
}

void add_kernel_views(int root) {
  add_kernel_view(root, "proc", "proc", kWritableMount);
  add_kernel_view(root, "sysfs", "sys", kReadOnlyMount);
}

}  // namespace stockade::sandbox
