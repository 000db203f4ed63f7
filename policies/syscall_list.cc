#include "policies/syscall_list.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>

namespace stockade::policies {
namespace {

constexpr auto kGroups = std::to_array<SyscallGroup>({
    {When::kAlways, "reading and writing open files",
     "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile "
     "splice tee vmsplice copy_file_range readahead fadvise64 fallocate ftruncate fsync fdatasync "
     "sync sync_file_range syncfs flock ioctl"},
    {When::kAlways, "descriptors",
     "close close_range dup dup2 dup3 fcntl pipe pipe2 eventfd eventfd2 memfd_create"},
    {When::kAlways, "paths; the mounts decide which exist",
     "open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat "
     "faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat "
     "rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat truncate mknod "
     "mknodat umask"},
    {When::kAlways, "file attributes",
     "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat "
     "futimesat getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr "
     "listxattrat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr "
     "removexattrat"},
    {When::kAlways, "waiting for events",
     "select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
     "epoll_pwait2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch io_setup "
     "io_destroy io_submit io_cancel io_getevents io_pgetevents"},
    {When::kAlways, "the process's own memory",
     "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
     "munlockall membarrier mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect "
     "get_mempolicy set_mempolicy mbind"},
    {When::kAlways, "processes and threads",
     "clone clone3 unshare fork vfork execve execveat exit exit_group wait4 waitid getpid getppid "
     "gettid getpgid setpgid getpgrp getsid setsid pidfd_open set_tid_address arch_prctl prctl "
     "personality rseq restart_syscall futex futex_waitv futex_wait futex_wake futex_requeue "
     "set_robust_list get_robust_list"},
    {When::kAlways, "debugging; the PID namespace bounds it, and init is not dumpable",
     "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp"},
    {When::kAlways, "signals",
     "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigpending rt_sigreturn "
     "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd "
     "signalfd4 pause"},
    {When::kAlways, "identity, within the user namespace",
     "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
     "setfsuid setgid setregid setresgid setfsgid setgroups capget capset"},
    {When::kAlways, "scheduling and limits",
     "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
     "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
     "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set "
     "getrlimit setrlimit prlimit64 getrusage getcpu"},
    {When::kAlways, "reading clocks, and timers",
     "time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm "
     "getitimer setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
     "timerfd_create timerfd_gettime timerfd_settime"},
    {When::kAlways, "sockets, within the network namespace",
     "socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
     "getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    {When::kAlways, "System V and POSIX IPC, within the IPC namespace",
     "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
     "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    {When::kAlways, "facts about the system", "uname sysinfo getrandom"},
    {When::kAlways, "a task may confine itself further",
     "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self"},

    {When::kInImage, "only root in an image has the capability for it", "chroot"},
    {When::kNested, "it builds a sandbox, which exposes much more of the kernel",
     "mount umount2 pivot_root setns open_tree open_tree_attr move_mount mount_setattr "
     "fsopen fsconfig fsmount fspick sethostname setdomainname"},

    {When::kProbed, "io_uring does its work where no filter sees it",
     "io_uring_setup io_uring_enter io_uring_register"},
    {When::kProbed, "it is optional, and programs do without it",
     "name_to_handle_at statmount listmount cachestat lsm_get_self_attr lsm_list_modules "
     "file_getattr"},

    {When::kNever, "keyrings are shared across namespaces", "keyctl add_key request_key"},
    {When::kNever, "it is a frequent way into the kernel",
     "bpf perf_event_open userfaultfd modify_ldt fanotify_init fanotify_mark move_pages "
     "migrate_pages remap_file_pages memfd_secret"},
    {When::kNever, "it opens files without a path", "open_by_handle_at"},
    {When::kNever, "it administers the host",
     "reboot kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff "
     "acct quotactl quotactl_fd syslog settimeofday clock_settime clock_adjtime adjtimex iopl "
     "ioperm vhangup"},
});

using Tests = std::vector<ArgumentTest>;

// The kernel reads these arguments as 32 bits, and so must the filter.
ArgumentTest is(unsigned index, uint32_t value) {
  return {index, UINT32_MAX, value};
}

ArgumentTest lacks(unsigned index, uint32_t bits) {
  return {index, bits, 0};
}

std::vector<Tests> ordinary_sockets() {
  constexpr uint32_t kTypeMask = 0xf;
  std::vector<Tests> allowed = {{is(0, AF_UNIX)},
                                {is(0, AF_NETLINK), is(2, NETLINK_ROUTE)},
                                {is(0, AF_NETLINK), is(2, NETLINK_SOCK_DIAG)},
                                {is(0, AF_NETLINK), is(2, NETLINK_KOBJECT_UEVENT)}};
  for (const uint32_t family : {AF_INET, AF_INET6}) {
    for (const uint32_t protocol : {IPPROTO_IP, IPPROTO_TCP}) {
      allowed.push_back({is(0, family), {1, kTypeMask, SOCK_STREAM}, is(2, protocol)});
    }
    for (const uint32_t protocol : {IPPROTO_IP, IPPROTO_UDP}) {
      allowed.push_back({is(0, family), {1, kTypeMask, SOCK_DGRAM}, is(2, protocol)});
    }
  }
  return allowed;
}

std::vector<Tests> families_but_vsock() {
  std::vector<Tests> allowed;
  for (uint32_t family = 0; family < AF_MAX; ++family) {
    if (family != AF_VSOCK) allowed.push_back({is(0, family)});
  }
  return allowed;
}

std::vector<Tests> ordinary_personalities() {
  constexpr uint32_t kQuery = UINT32_MAX;
  constexpr uint32_t kHarmless = uint32_t{PER_LINUX32} | UNAME26 | ADDR_NO_RANDOMIZE;
  return {{is(0, kQuery)}, {lacks(0, ~kHarmless)}};
}

constexpr uint32_t kSetId = S_ISUID | S_ISGID;

std::vector<Tests> plain_opens(unsigned flags, unsigned mode) {
  constexpr uint32_t kCreates = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
  return {{lacks(flags, kCreates)}, {lacks(mode, kSetId)}};
}

// Anyone may make the character device 0:0, which overlays use as a whiteout.
std::vector<Tests> plain_nodes(unsigned mode) {
  std::vector<Tests> allowed;
  for (const uint32_t type : {0, S_IFREG, S_IFIFO, S_IFSOCK}) {
    allowed.push_back({{mode, S_IFMT | kSetId, type}});
  }
  return allowed;
}

std::vector<SyscallGuard> make_guards() {
  using enum GuardScope;
  constexpr uint32_t kNamespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                   CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  constexpr std::string_view kSetIdBits = "setuid and setgid bits";
  constexpr std::string_view kNodes = "device nodes, and setuid and setgid bits";
  return {
      {kUnlessNested, "clone", "new namespaces", EPERM, {{lacks(0, kNamespaces)}}},
      {kUnlessNested,
       "unshare",
       "new namespaces",
       EPERM,
       {{lacks(0, kNamespaces | CLONE_NEWTIME)}}},
      // clone3's flags are behind a pointer. On ENOSYS, libc falls back to clone.
      {kUnlessNested, "clone3", "flags that cannot be read", ENOSYS, {}},

      {kByDefault, "socket", "unusual families and protocols", EAFNOSUPPORT, ordinary_sockets()},
      {kAlways, "socket", "vsock, which ignores namespaces", EAFNOSUPPORT, families_but_vsock()},
      {kByDefault, "socketpair", "unusual families", EAFNOSUPPORT, {{is(0, AF_UNIX)}}},
      {kByDefault, "personality", "unusual personalities", EPERM, ordinary_personalities()},

      // A nosuid mount ignores these bits, but does not stop them from being set.
      {kHostIsWritable, "chmod fchmod creat", kSetIdBits, EPERM, {{lacks(1, kSetId)}}},
      {kHostIsWritable, "fchmodat fchmodat2", kSetIdBits, EPERM, {{lacks(2, kSetId)}}},
      {kHostIsWritable, "open", kSetIdBits, EPERM, plain_opens(1, 2)},
      {kHostIsWritable, "openat", kSetIdBits, EPERM, plain_opens(2, 3)},
      {kHostIsWritable, "openat2 io_uring_setup", "modes that cannot be read", ENOSYS, {}},
      {kHostIsWritable, "mknod", kNodes, EPERM, plain_nodes(1)},
      {kHostIsWritable, "mknodat", kNodes, EPERM, plain_nodes(2)},
      {kHostIsWritable, "renameat2", "whiteouts", EPERM, {{lacks(4, RENAME_WHITEOUT)}}},
      // In a user namespace of its own, a task has CAP_SETFCAP over its files.
      {kHostIsWritableFromUserNamespace,
       "setxattr lsetxattr fsetxattr setxattrat",
       "extended attributes, which include file capabilities",
       EOPNOTSUPP,
       {}},
  };
}

}  // namespace

std::span<const SyscallProbe> syscall_probes() {
  static const std::vector<SyscallProbe> probes = {
      // Go tries this for each listener, and before its first connection.
      {"socket", "Multipath TCP", EPROTONOSUPPORT, {is(0, AF_INET), is(2, IPPROTO_MPTCP)}},
      {"socket", "Multipath TCP", EPROTONOSUPPORT, {is(0, AF_INET6), is(2, IPPROTO_MPTCP)}},
      // PAM and the account tools try this, as when a package adds a user.
      {"socket",
       "the kernel's audit log",
       EPROTONOSUPPORT,
       {is(0, AF_NETLINK), is(2, NETLINK_AUDIT)}},
  };
  return probes;
}

std::span<const SyscallGroup> syscall_groups() {
  return kGroups;
}

std::span<const SyscallGuard> syscall_guards() {
  static const std::vector<SyscallGuard> guards = make_guards();
  return guards;
}

}  // namespace stockade::policies
