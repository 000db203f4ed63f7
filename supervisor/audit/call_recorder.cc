#include "supervisor/audit/call_recorder.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::supervisor {
namespace {

using Act = policies::WatchedCall::Act;

constexpr const char* kUnknown = "/(unknown)";

// Returns the path of the operand's descriptor, or of the thread's working directory.
std::string directory_of(const sandbox::HeldCall& call,
                         const policies::WatchedCall::Operand& operand) {
  const int fd = operand.directory == policies::WatchedCall::kNone
                     ? AT_FDCWD
                     : static_cast<int>(call.arguments.at(operand.directory));
  try {
    return read_link(AT_FDCWD, fd == AT_FDCWD ? format("/proc/{}/cwd", call.thread)
                                              : format("/proc/{}/fd/{}", call.thread, fd));
  } catch (const Error& error) {
    if (error.code() == ENOENT) throw Error::from_errno(EBADF, "use a descriptor");
  }
  // If the process is not dumpable, an ordinary user cannot read /proc/PID/fd, but can use
  // pidfd_getfd.
  const Fd process(syscall(SYS_pidfd_open, ProcessTable().find(call.thread).on_host, 0));
  const Fd copy(syscall(SYS_pidfd_getfd, process.get(), fd, 0));
  std::array<char, PATH_MAX> path;
  const ssize_t size = readlink(proc_path(copy.get()).c_str(), path.data(), path.size());
  return size < 0 ? kUnknown : std::string(path.data(), size);
}

// Returns the directory that the thread has made its root, or "" if it has the task's.
std::string chroot_of(pid_t thread) {
  std::array<char, PATH_MAX> path;
  const ssize_t size = readlink(format("/proc/{}/root", thread).c_str(), path.data(), path.size());
  if (size < 0 && errno == ENAMETOOLONG) return kUnknown;
  return size > 1 ? std::string(path.data(), size) : "";
}

// An empty path means the descriptor itself. Its open was recorded already, so its path is returned
// only for an exec or a link.
std::string path_in(const sandbox::HeldCall& call, const policies::WatchedCall::Operand& operand,
                    ThreadMemory& memory, Act act, const std::string& root = {}) {
  if (operand.path == policies::WatchedCall::kNone || call.arguments.at(operand.path) == 0)
    return {};
  std::string path = memory.text(call.arguments.at(operand.path), PATH_MAX);
  if (path.starts_with('/')) return root + path;
  if (path.empty() && act != Act::kExecute && act != Act::kLink) return path;
  return join_path(directory_of(call, operand), path);
}

}  // namespace

std::string path_named_by(const sandbox::HeldCall& call,
                          const policies::WatchedCall::Operand& operand) {
  if (operand.path == policies::WatchedCall::kNone) return directory_of(call, operand);
  ThreadMemory memory(call.thread);
  return path_in(call, operand, memory, Act::kLook);
}

CallRecorder::Request CallRecorder::read_request(const sandbox::HeldCall& call,
                                                 const policies::WatchedCall& kind) {
  ThreadMemory memory(call.thread);
  chroot_ = settings_.may_chroot ? chroot_of(call.thread) : "";
  Request request{path_in(call, kind.first, memory, kind.act, chroot_),
                  path_in(call, kind.second, memory, kind.act, chroot_)};
  request.flags = kind.flags != policies::WatchedCall::kNone ? call.arguments.at(kind.flags)
                  : kind.act == Act::kOpen                   ? O_WRONLY | O_CREAT
                                                             : 0;
  if (kind.act == Act::kExecute) {
    request.arguments = memory.arguments(call.arguments.at(kind.first.path + 1));
  } else if (kind.act == Act::kConnect) {
    const std::string bytes =
        memory.bytes(call.arguments[1], std::min<uint32_t>(call.arguments[2], sizeof(sockaddr_un)));
    request.address = SocketAddress::from_kernel(bytes);
    sockaddr_un local{};
    std::memcpy(&local, bytes.data(), bytes.size());
    if (local.sun_family == AF_UNIX && local.sun_path[0] != '\0')
      request.path = join_path(directory_of(call, {}),
                               {local.sun_path, strnlen(local.sun_path, sizeof local.sun_path)});
  } else if (kind.act == Act::kOpenHow) {
    open_how how{};
    std::memcpy(&how, memory.bytes(request.flags, sizeof how).data(), sizeof how);
    request.flags = how.flags;
    if (how.resolve & RESOLVE_IN_ROOT)
      request.path = directory_of(call, kind.first) +
                     normal_path("/" + memory.text(call.arguments[1], PATH_MAX));
  }
  return request;
}

int CallRecorder::record_call(int listener, const sandbox::HeldCall& call,
                              const policies::WatchedCall& kind) {
  Request request;
  try {
    request = read_request(call, kind);
  } catch (const Error& error) {
    if (error.code() != EPERM) return error.code();
    request.path = kUnknown;
  }
  if (sandbox::is_still_held(listener, call)) record(call, kind.act, std::move(request));
  return 0;
}

void CallRecorder::record_first_exec(const sandbox::HeldCall& call, const FirstExec& first_exec) {
  record(call, Act::kExecute,
         {.path = join_path(first_exec.directory, first_exec.program),
          .arguments = first_exec.arguments});
}

void CallRecorder::record(const sandbox::HeldCall& call, Act act, Request request) {
  if (request.address) settings_.on_connect(*request.address, call);
  if (!request.path.starts_with('/')) return;
  if (act == Act::kExecute) return record_program(call.thread, std::move(request));
  pid_ = processes_.find(call.thread).pid;
  if (act == Act::kOpen || act == Act::kOpenHow)
    return record_open(request.path, request.flags, !settings_.records_opens);
  if (act == Act::kTruncate) return record_open(request.path, O_WRONLY, false);
  if (act == Act::kRename || act == Act::kLink)
    return record_move(request, act == Act::kLink ? store::use::kRead : store::use::kDelete);
  if (act == Act::kRemove || act == Act::kRemoveDirectory)
    return record_removal(request.path,
                          act == Act::kRemoveDirectory || (request.flags & AT_REMOVEDIR));
  const ResolvedPath found = find(request.path, act == Act::kConnect);
  if (act == Act::kLook || act == Act::kConnect)
    record_outcome(found, found.error, act == Act::kLook ? 0 : store::use::kWrite);
  if (act == Act::kMake && found.error != 0)
    record_outcome(found, parent_write_error(found), store::use::kWrite);
}

void CallRecorder::record_program(pid_t thread, Request request) {
  constexpr int kMostInterpreters = 6;
  const ProcessTable::ProcessInfo process = processes_.reread(thread);
  pid_ = process.pid;
  ResolvedPath found = find(request.path, true);
  const bool is_in_memory = found.error == ENOENT && found.path.ends_with(kDeletedSuffix);
  if (!is_in_memory && chroot_.empty() && !(found.error && settings_.has_own_mounts)) {
    const int error = found.error                     ? found.error
                      : S_ISREG(found.status.st_mode) ? access_error(found, X_OK)
                                                      : EACCES;
    if (!record_outcome(found, error, 0) && error != ResolvedPath::kCannotTell) return;
  }
  log_.program(found.path, std::move(request.arguments),
               {pid_, processes_.find(process.parent_on_host).pid, processes_.starter_of(process)});
  processes_.mark_executed(thread);
  for (int depth = 0; settings_.records_opens && found.fd && depth < kMostInterpreters; ++depth) {
    log_.file(found.path, store::use::kExec | store::use::kRead, pid_);
    const std::string interpreter = interpreter_of(found);
    found = interpreter.starts_with('/') ? find(chroot_ + interpreter, true) : ResolvedPath();
  }
}

void CallRecorder::record_open(const std::string& path, uint64_t flags,
                               bool is_recorded_elsewhere) {
  const bool creates = (flags & O_CREAT) != 0;
  const bool must_be_new = creates && (flags & O_EXCL);
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  const ResolvedPath found = find(path, !(flags & O_NOFOLLOW) && !must_be_new);
  const mode_t type = found.status.st_mode;
  int error = found.error;
  if (flags & O_PATH) {
    is_recorded_elsewhere = true;  // O_PATH gives no access, so there is no use to record.
  } else if (error != 0) {
    if (creates) error = parent_write_error(found);
  } else if (must_be_new || S_ISLNK(type)) {
    error = must_be_new ? EEXIST : ELOOP;
  } else if (!S_ISDIR(type) && (flags & O_DIRECTORY)) {
    error = ENOTDIR;
  } else if (S_ISDIR(type) && writes && (flags & O_TMPFILE) != O_TMPFILE) {
    error = EISDIR;
  } else if (S_ISDIR(type) || S_ISREG(type)) {
    error = access_error(found, writes ? W_OK : R_OK);
  } else {
    return;  // A device, a pipe or a socket.
  }
  const bool changes_anyway =
      !writes && !(flags & O_PATH) && (found.error ? creates : (flags & O_TRUNC) && S_ISREG(type));
  record_outcome(found, error,
                 (is_recorded_elsewhere ? 0
                  : writes              ? store::use::kWrite
                                        : store::use::kRead) |
                     (changes_anyway ? store::use::kWrite : 0));
}

void CallRecorder::record_move(const Request& request, store::use::Bits of_source) {
  if (!request.second_path.starts_with('/')) return;
  const ResolvedPath source = find(request.path, false);
  const ResolvedPath target = find(request.second_path, false);
  if (target.error == 0 && (of_source == store::use::kRead || (request.flags & RENAME_NOREPLACE)))
    return void(record_outcome(target, EEXIST, 0));
  if (request.flags & RENAME_EXCHANGE) of_source = store::use::kWrite;
  if (!source.path.ends_with(kDeletedSuffix) && !source.path.starts_with("/proc/")) {
    const int error =
        source.error || of_source == store::use::kRead ? source.error : parent_write_error(source);
    if (!record_outcome(source, error, of_source)) return;
  }
  record_outcome(target, parent_write_error(target), store::use::kWrite);
}

void CallRecorder::record_removal(const std::string& path, bool of_directory) {
  const ResolvedPath found = find(path, false);
  int error = found.error ? found.error : parent_write_error(found);
  if (error == 0 && of_directory != S_ISDIR(found.status.st_mode))
    error = of_directory ? ENOTDIR : EISDIR;
  if (error == 0 && of_directory && access_error(found, R_OK) == 0 &&
      !is_empty_directory(found.fd.get()))
    error = ENOTEMPTY;
  record_outcome(found, error, store::use::kDelete);
}

// Journals a use of a file, or its failure. Returns true for a use.
bool CallRecorder::record_outcome(const ResolvedPath& found, int error, store::use::Bits bits) {
  if (error == ResolvedPath::kCannotTell) log_.record_loss("a path could not be resolved");
  if (error > 0 && settings_.records_failures) log_.failure(found.path, error, pid_);
  if (error == 0 && bits != 0) log_.file(found.path, bits, pid_);
  return error == 0;
}

ResolvedPath CallRecorder::find(const std::string& path, bool follows_last) const {
  try {
    if (path.starts_with(kUnknown)) return {path, ResolvedPath::kCannotTell};
    return look_up(settings_.root, path, follows_last, pid_.value_or(0), chroot_);
  } catch (const Error&) {
    return {path, ResolvedPath::kCannotTell};
  }
}

// Returns the errno with which the task's access would fail, or 0 if in doubt. The supervisor has
// more rights than the task, so the file's mode is read as well.
int CallRecorder::access_error(const ResolvedPath& found, int mode) const {
  struct statvfs mount{};
  const bool is_refused = faccessat(found.fd.get(), "", mode, AT_EMPTY_PATH | AT_EACCESS) < 0;
  if (const int error = errno; is_refused)
    return mode == W_OK && fstatvfs(found.fd.get(), &mount) == 0 && (mount.f_flag & ST_RDONLY)
               ? EROFS
               : error;
  const sandbox::Identity& identity = settings_.identity;
  if (identity.is_root() || settings_.may_chroot) return 0;  // An image has other users too.
  const auto [uid, gid] = identity.on_host();
  const mode_t bits = found.status.st_mode;
  const bool may_be_in_group = !identity.first_leased_id || found.status.st_gid == gid;
  const mode_t granted =
      found.status.st_uid == uid ? bits >> 6 : bits | (may_be_in_group ? bits >> 3 : 0);
  return granted & mode ? 0 : EACCES;
}

// Returns the errno with which adding or removing that name would fail, or 0.
int CallRecorder::parent_write_error(const ResolvedPath& found) const {
  if (found.error != 0 && found.error != ENOENT) return found.error;
  const ResolvedPath parent = find(parent_path(found.path), true);
  return parent.error ? parent.error : access_error(parent, W_OK);
}

}  // namespace stockade::supervisor
