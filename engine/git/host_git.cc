#include "engine/git/host_git.h"

#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/untrusted.h"

namespace stockade::engine {
namespace {

constexpr int kGitNotFound = 127;
// A repository's settings can include a named pipe, on which git would wait for ever.
constexpr unsigned kLongestQuerySeconds = 60;
constexpr unsigned kLongestRunSeconds = 600;
constexpr rlim_t kMostGitMemory = rlim_t{4} << 30;
constexpr rlim_t kLargestGitFile = rlim_t{3} << 30;  // Its output is one too.

void limit_writes_to(const std::vector<std::string>& directories) {
  constexpr uint64_t kWrites =
      ((LANDLOCK_ACCESS_FS_REFER << 1) - 1) &
      ~(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
  const landlock_ruleset_attr handled{.handled_access_fs = kWrites};
  const long result = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  if (result < 0 && (errno == ENOSYS || errno == EOPNOTSUPP)) return;
  const Fd ruleset(check(result, "make a Landlock ruleset"));
  const auto allow = [&](const std::string& path, uint64_t rights) {
    const Fd top(check(open(path.c_str(), O_PATH | O_CLOEXEC), "open {}", path));
    const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = top.get()};
    check(syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
          "add a Landlock rule");
  };
  allow("/dev/null", LANDLOCK_ACCESS_FS_WRITE_FILE);
  for (const std::string& directory : directories) allow(directory, kWrites);
  check(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "enforce Landlock");
}

// Git dates an object that it would have written again, even in another repository. Landlock does
// not stop that.
void forbid_sockets_and_dating() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  for (const int call : {SCMP_SYS(socket), SCMP_SYS(io_uring_setup), SCMP_SYS(utimensat),
                         SCMP_SYS(utime), SCMP_SYS(utimes)}) {
    if (seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EACCES), call, 0) < 0)
      throw Error("cannot make a filter for git");
  }
  if (seccomp_load(filter.get()) < 0) throw Error("cannot load a filter for git");
}

void lower_limit(__rlimit_resource resource, rlim_t most) {
  rlimit limit{};
  check(getrlimit(resource, &limit), "read a limit");
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  check(setrlimit(resource, &limit), "limit git");
}

// Returns the caller's PATH, less each entry whose git a task could have written.
std::string trusted_search_path(const std::vector<std::string>& untrusted) {
  const auto is_untrusted = [&](const std::string& path) {
    return std::ranges::any_of(untrusted, [&](const std::string& directory) {
      return !directory.empty() && path_within(path, directory);
    });
  };
  std::string search;
  const std::string given = environment_variable("PATH");
  for (const std::string_view entry : split(given, ':')) {
    const std::string program = entry.starts_with('/') ? real_path(join_path(entry, "git")) : "";
    if (!program.empty() && !is_untrusted(program) && !is_untrusted(real_path(std::string(entry))))
      search += format("{}:", entry);
  }
  return search + "/usr/local/bin:/usr/bin:/bin";
}

// Git trusts only a repository of its own user's, so root runs it as the owner.
Caller git_user(const Caller& caller, const std::string& directory) {
  struct stat owner{};
  if (caller.uid != 0 || stat(directory.c_str(), &owner) < 0 || owner.st_uid == 0) return caller;
  Caller user = Caller::named(std::to_string(owner.st_uid));
  user.gid = owner.st_gid;
  return user;
}

std::vector<std::string> settings_variables(const Caller& user) {
  std::vector<std::string> variables = {"HOME=" + user.home};
  for (const char* name :
       {"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}) {
    if (const std::string value = environment_variable(name); !value.empty())
      variables.push_back(format("{}={}", name, value));
  }
  return variables;
}

// Git can have something to say about each object of a hostile repository.
std::string read_messages(int file) {
  std::string text(2000, '\0');
  text.resize(check(pread(file, text.data(), text.size(), 0), "read git's messages"));
  return text;
}

}  // namespace

Error HostGit::Outcome::failure(std::string_view action) const {
  if (code == kGitNotFound) return Error(format("git could not {}", action), "install git");
  std::vector<std::string_view> lines = split(message, '\n');
  const auto is_last = [](std::string_view line) { return line.starts_with("fatal: "); };
  if (const auto last = std::ranges::find_if(lines, is_last); last != lines.end())
    lines.erase(last + 1, lines.end());
  return Error(format("git could not {}: {}", action,
                      lines.empty() ? "it did not finish" : join(lines, "; ")),
               message.find(".lock'") != std::string::npos
                   ? "wait for the other git to end or, if there is none, remove that file"
                   : "mend the repository, so that git status works there");
}

HostGit::HostGit(const Caller& caller, const policies::FilePolicy& files) : caller_(caller) {
  const AsCaller as_caller(caller);
  search_path_ = trusted_search_path(policies::untrusted_directories(files, caller));
}

HostGit::Outcome HostGit::ask(const std::string& directory,
                              const std::vector<std::string>& arguments) const {
  return start(directory, arguments, {}, true).wait();
}

HostGit::Outcome HostGit::run(const std::string& directory,
                              const std::vector<std::string>& arguments,
                              const Access& access) const {
  return start(directory, arguments, access, false).wait();
}

HostGit::Job HostGit::begin_asking(const std::string& directory,
                                   const std::vector<std::string>& arguments) const {
  return start(directory, arguments, {}, true);
}

HostGit::Job HostGit::begin(const std::string& directory, const std::vector<std::string>& arguments,
                            const Access& access) const {
  return start(directory, arguments, access, false);
}

HostGit::Job HostGit::start(const std::string& directory, const std::vector<std::string>& arguments,
                            const Access& access, bool is_query) const {
  std::vector<std::string> words = {"git", "--no-pager",
                                    "-c",  "core.fsmonitor=false",
                                    "-c",  "core.hooksPath=/dev/null",
                                    "-c",  "core.alternateRefsCommand=true",
                                    "-c",  "gc.auto=0",
                                    "-c",  "maintenance.auto=false"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Caller user = git_user(caller_, directory);
  std::vector<std::string> environment =
      is_query ? settings_variables(user)
               : std::vector<std::string>{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"};
  environment.insert(environment.end(), {"PATH=" + search_path_, "GIT_CEILING_DIRECTORIES=/var/tmp",
                                         "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1",
                                         "GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1"});
  Fd output(check(memfd_create("git", MFD_CLOEXEC), "make a file for git's output"));
  Fd messages(check(memfd_create("git", MFD_CLOEXEC), "make a file for git's messages"));
  const auto confine = [&] {
    check(dup2(messages.get(), STDERR_FILENO), "connect stderr");
    if (access.input) check(dup2(*access.input, STDIN_FILENO), "connect stdin");
    for (const int fd : access.inherited) check(fcntl(fd, F_SETFD, 0), "pass a descriptor to git");
    // On SIGTERM git removes its lock files. A SIGKILL to this process's group must not reach it.
    setsid();
    check(prctl(PR_SET_PDEATHSIG, SIGTERM), "tie git to this process");
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    limit_writes_to(access.writable);
    forbid_sockets_and_dating();
    lower_limit(RLIMIT_DATA, kMostGitMemory);
    lower_limit(RLIMIT_FSIZE, kLargestGitFile);
    mask_signals(SIG_SETMASK, {});
    for (const int signal : {SIGALRM, SIGTERM}) std::signal(signal, SIG_DFL);
    alarm(is_query ? kLongestQuerySeconds : kLongestRunSeconds);
  };
  const HostProgram git{words,    environment, directory, user.uid,
                        user.gid, user.groups, false,     confine};
  return {git.start(access.output.value_or(output.get())), std::move(output), std::move(messages)};
}

HostGit::Outcome HostGit::Job::wait(size_t most_output) {
  const int code = process.wait().code.value_or(128);
  const size_t size = code == 128 ? 0 : status_of(output.get()).st_size;
  if (size > most_output) throw Error(format("git printed more than {} MiB", most_output >> 20));
  std::string text(size, '\0');
  for (size_t done = 0; done < text.size();)
    done +=
        check(pread(output.get(), text.data() + done, text.size() - done, static_cast<off_t>(done)),
              "read git's output");
  return {code, std::move(text), read_messages(messages.get())};
}

std::optional<std::string> HostGit::Outcome::of_repository(const std::string& directory) && {
  if (code == 0) return std::move(output);
  const auto says = [&](const char* text) { return message.find(text) != std::string::npos; };
  if (code == kGitNotFound || says("not a git repository") || says("gitfile") ||
      says("dubious ownership") || says("must be run in a work tree"))
    return std::nullopt;
  throw failure("read the repository at " + directory);
}

std::string HostGit::home_for(const std::string& directory) const {
  return git_user(caller_, directory).home;
}

}  // namespace stockade::engine
