#include "supervisor/directory_modes.h"

#include "base/os/caller.h"
#include "base/text.h"
#include "supervisor/audit/call_recorder.h"

namespace stockade::supervisor {
namespace {

// The ids by which the kernel judges a thread's use of files.
Caller file_ids_of(pid_t thread) {
  Caller ids{.uid = UINT32_MAX, .gid = UINT32_MAX};
  const std::string status = read_file(AT_FDCWD, format("/proc/{}/status", thread));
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
    const Caller ids = file_ids_of(call.thread);
    const TaskPid self = ProcessTable().find(call.thread).pid;
    if (!path.starts_with('/') || !sandbox::is_still_held(listener, call)) return false;
    const ResolvedPath found =
        look_up(root, path, !(flags & AT_SYMLINK_NOFOLLOW), self.value_or(0));
    if (found.error != 0 || !S_ISDIR(found.status.st_mode)) return false;

    const AsCaller as_task(ids);
    const Fd directory = open_in_root(root, found.path);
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
