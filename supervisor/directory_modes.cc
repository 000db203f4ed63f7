#include "supervisor/directory_modes.h"

#include <cstdlib>

#include <linux/capability.h>

#include "base/os/caller.h"
#include "base/text.h"
#include "supervisor/audit/call_recorder.h"

namespace stockade::supervisor {
namespace {

// Whether a thread may set the mode of another's file. `status` is its /proc/PID/status.
bool overrides_owners(const std::string& status) {
  constexpr std::string_view kLabel = "\nCapEff:\t";
  constexpr uint64_t kNeeded = 1U << CAP_FOWNER | 1U << CAP_FSETID;
  const size_t label = status.rfind(kLabel);
  return label != std::string::npos &&
         (std::strtoull(&status[label + kLabel.size()], nullptr, 16) & kNeeded) == kNeeded;
}

// The ids by which the kernel judges a thread's use of files.
Caller file_ids_in(const std::string& status) {
  Caller ids{.uid = UINT32_MAX, .gid = UINT32_MAX};
  for (const std::string_view line : split(status, '\n')) {
    const std::string_view last = line.substr(line.rfind('\t') + 1);
    if (line.starts_with("Uid:")) ids.uid = parse_number<uid_t>(last).value_or(ids.uid);
    if (line.starts_with("Gid:")) ids.gid = parse_number<gid_t>(last).value_or(ids.gid);
    if (!line.starts_with("Groups:")) continue;
    for (const std::string_view group : split(last, ' '))
      ids.groups.push_back(parse_number<gid_t>(group).value_or(ids.gid));
  }
  return ids;
}

}  // namespace

bool set_directory_mode(int listener, const sandbox::HeldCall& call, const std::string& name,
                        int root, const std::set<uint64_t>& private_mounts) {
  constexpr int kNone = policies::WatchedCall::kNone;
  const bool is_at = name.starts_with("fchmodat");
  policies::WatchedCall::Operand operand{0, 1};
  if (name == "chmod") operand = {kNone, 0};
  if (name == "fchmod") operand = {0, kNone};
  const mode_t mode = call.arguments.at(is_at ? 2 : 1) & ALLPERMS;
  const uint32_t flags = name == "fchmodat2" ? call.arguments[3] : 0;
  if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) return false;
  try {
    std::string path = path_named_by(call, operand);
    if (path.empty() && (flags & AT_EMPTY_PATH)) path = path_named_by(call, {0, kNone});
    const std::string of_thread = read_file(AT_FDCWD, format("/proc/{}/status", call.thread));
    Caller ids = file_ids_in(of_thread);
    const TaskPid self = ProcessTable().find(call.thread).pid;
    if (!path.starts_with('/') || !sandbox::is_still_held(listener, call)) return false;
    const ResolvedPath found =
        look_up(root, path, !(flags & AT_SYMLINK_NOFOLLOW), self.value_or(0));
    if (found.error != 0 || !S_ISDIR(found.status.st_mode)) return false;

    // Root inside acts with the directory's own ids, or the kernel would drop the setgid bit.
    Fd directory;
    if (ids.uid == status_of(root).st_uid && overrides_owners(of_thread)) {
      Fd own = open_in_root(root, found.path);
      if (own && private_mounts.contains(mount_id_of(own.get()))) {
        const struct stat owner = status_of(own.get());
        ids = {.uid = owner.st_uid, .gid = owner.st_gid};
        directory = std::move(own);
      }
    }
    const AsCaller as_task(ids);
    if (!directory) directory = open_in_root(root, found.path);
    if (!directory) return false;
    const struct stat status = status_of(directory.get());
    const bool gains_bits = (mode & ~status.st_mode & (S_ISUID | S_ISGID)) != 0;
    return S_ISDIR(status.st_mode) && status.st_uid == ids.uid &&
           (!gains_bits || private_mounts.contains(mount_id_of(directory.get()))) &&
           chmod(proc_path(directory.get()).c_str(), mode) == 0;
  } catch (const Error&) {
    return false;  // The call is then refused, on the record.
  }
}

}  // namespace stockade::supervisor
