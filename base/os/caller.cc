#include "base/os/caller.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {
namespace {

// The account files are read directly, because a static program cannot load NSS modules.
auto open_accounts(const char* path) {
  return std::unique_ptr<FILE, int (*)(FILE*)>(std::fopen(path, "re"), std::fclose);
}

void read_account(Caller& caller) {
  const auto file = open_accounts("/etc/passwd");
  while (const passwd* entry = file ? fgetpwent(file.get()) : nullptr) {
    if (entry->pw_uid != caller.uid) continue;
    caller.name = entry->pw_name;
    if (!caller.home.starts_with('/')) caller.home = entry->pw_dir;
    return;
  }
}

std::vector<gid_t> groups_of(const std::string& user) {
  std::vector<gid_t> groups;
  const auto file = open_accounts("/etc/group");
  while (const group* entry = file ? fgetgrent(file.get()) : nullptr) {
    for (char* const* member = entry->gr_mem; *member; ++member) {
      if (*member == user) groups.push_back(entry->gr_gid);
    }
  }
  return groups;
}

bool drop_effective_capabilities() {
  constexpr std::array kDropped = {CAP_CHOWN,           CAP_DAC_OVERRIDE,     CAP_DAC_READ_SEARCH,
                                   CAP_FOWNER,          CAP_FSETID,           CAP_MKNOD,
                                   CAP_LINUX_IMMUTABLE, CAP_MAC_OVERRIDE,     CAP_SYS_RESOURCE,
                                   CAP_SYS_PTRACE,      CAP_NET_BIND_SERVICE, CAP_SYS_RAWIO};
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) < 0) return false;
  for (auto& set : sets) set.effective = set.permitted;
  for (const int one : kDropped) sets.at(CAP_TO_INDEX(one)).effective &= ~CAP_TO_MASK(one);
  return syscall(SYS_capset, &header, sets.data()) == 0;
}

bool set_reading_capability(bool is_held) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) < 0) return false;
  sets[0].effective &= ~CAP_TO_MASK(CAP_DAC_READ_SEARCH);
  if (is_held) sets[0].effective |= CAP_TO_MASK(CAP_DAC_READ_SEARCH);
  return syscall(SYS_capset, &header, sets.data()) == 0;
}

// These system calls change only this thread, unlike libc's functions. The effective uid changes
// too, since uid 0 may trace whatever is in a user namespace that root made, such as another
// user's task. A task's own user must be able to reach its task that way.
bool set_file_ids(const Caller& user) {
  int death_signal = 0;  // A change of ids clears the parent-death signal.
  if (prctl(PR_GET_PDEATHSIG, &death_signal) < 0) return false;
  setfsuid(0);  // Only this call gives back the capabilities over files that it took.
  if (syscall(SYS_setresuid, -1, 0, -1) < 0 ||
      syscall(SYS_setgroups, user.groups.size(), user.groups.data()) < 0)
    return false;
  setfsgid(user.gid);
  if (user.uid != 0 && user.uid < kFirstLeasedId &&
      (syscall(SYS_setresuid, -1, user.uid, -1) < 0 || !drop_effective_capabilities()))
    return false;
  setfsuid(user.uid);
  // setfsuid and setfsgid report no errors, so read the ids back.
  return prctl(PR_SET_PDEATHSIG, death_signal) == 0 &&
         static_cast<gid_t>(setfsgid(-1)) == user.gid &&
         static_cast<uid_t>(setfsuid(-1)) == user.uid;
}

}  // namespace

Caller Caller::of_this_process() {
  Caller caller{.uid = getuid(), .gid = getgid(), .home = environment_variable("HOME")};
  const auto sudo_uid = parse_number<uid_t>(environment_variable("SUDO_UID"));
  const auto sudo_gid = parse_number<gid_t>(environment_variable("SUDO_GID"));
  const bool behind_sudo = caller.uid == 0 && sudo_uid && sudo_gid && *sudo_uid != 0;
  if (behind_sudo) {
    caller = {.uid = *sudo_uid, .gid = *sudo_gid, .home = environment_variable("SUDO_HOME")};
  }
  read_account(caller);
  if (behind_sudo) caller.groups = groups_of(caller.name);
  caller.home = normal_path(caller.home);
  if (!caller.home.starts_with('/') || caller.home == "/") caller.home = "/home/user";

  std::array<char, PATH_MAX> directory;
  if (!getcwd(directory.data(), directory.size())) {
    throw Error::from_errno(errno, "find the working directory").with_cure("cd to one that exists");
  }
  caller.directory = directory.data();
  return caller;
}

Caller Caller::named(const std::string& user) {
  const std::optional<uid_t> uid = parse_number<uid_t>(user);
  const auto file = open_accounts("/etc/passwd");
  while (const passwd* entry = file ? fgetpwent(file.get()) : nullptr) {
    if (uid ? entry->pw_uid != *uid : entry->pw_name != user) continue;
    const std::string home = normal_path(entry->pw_dir);
    return {entry->pw_uid,
            entry->pw_gid,
            groups_of(entry->pw_name),
            entry->pw_name,
            home.size() > 1 && home[0] == '/' ? home : "/home/user",
            "/"};
  }
  if (!uid) throw Error(format("/etc/passwd has no user {}", user), "give its uid");
  return {.uid = *uid, .gid = *uid, .home = "/home/user", .directory = "/"};
}

Caller Caller::from(const Value& value) {
  Caller caller{.uid = value["uid"].as<uid_t>(),
                .gid = value["gid"].as<gid_t>(),
                .name = value["name"].text(),
                .home = value["home"].text(),
                .directory = value["directory"].text()};
  for (const Value& group : value["groups"].items()) caller.groups.push_back(group.as<gid_t>());
  return caller;
}

Value Caller::to_value() const {
  return Object{{"uid", uid},   {"gid", gid},   {"groups", Value::list(groups)},
                {"name", name}, {"home", home}, {"directory", directory}};
}

std::string Caller::expand(std::string_view path) const {
  if (path == "~" || path.starts_with("~/")) return normal_path(home + std::string(path.substr(1)));
  return normal_path(join_path(directory, path));
}

AsCaller::AsCaller(const Caller& caller) {
  if (caller.uid == 0 || getuid() != 0) return;
  before_ = {.uid = static_cast<uid_t>(setfsuid(-1)), .gid = static_cast<gid_t>(setfsgid(-1))};
  std::vector<gid_t>& groups = before_->groups;
  groups.resize(check(getgroups(0, nullptr), "count groups"));
  check(getgroups(static_cast<int>(groups.size()), groups.data()), "read groups");
  if (set_file_ids(caller)) return;
  if (!set_file_ids(*before_)) std::abort();
  throw Error(format("cannot take on the ids of user {}", caller.uid));
}

AsCaller::~AsCaller() {
  if (before_ && !set_file_ids(*before_)) std::abort();
}

bool is_closed_to_owner(const struct stat& status, uid_t user) {
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
  return user != 0 && status.st_uid == user && (status.st_mode & needed) != needed;
}

AsOwner::AsOwner(const struct stat& status, const Caller& caller)
    : is_active_(is_closed_to_owner(status, caller.uid) && status.st_gid == caller.gid &&
                 getuid() == 0 && set_reading_capability(true)) {}

AsOwner::~AsOwner() {
  const int error = errno;
  if (is_active_ && !set_reading_capability(false)) std::abort();
  errno = error;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace stockade
