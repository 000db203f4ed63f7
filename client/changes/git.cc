#include "client/changes/git.h"

#include <grp.h>
#include <unistd.h>

#include "client/console.h"
#include "common/digest.h"
#include "common/path.h"
#include "common/process.h"
#include "common/tree.h"

namespace stockade {

GitOutcome run_git(const Caller& caller, const std::string& directory,
                   const std::vector<std::string>& arguments, bool quiet) {
  std::vector<std::string> words = {"git", "--no-pager",
                                    "-c",  "core.fsmonitor=false",
                                    "-c",  "core.hooksPath=/dev/null",
                                    "-c",  "core.alternateRefsCommand=true",
                                    "-c",  "gc.auto=0",
                                    "-c",  "maintenance.auto=false"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const std::vector<std::string> environment = {
      "PATH=/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
      "GIT_CEILING_DIRECTORIES=/var/tmp",  "GIT_OPTIONAL_LOCKS=0",  "GIT_ALLOW_PROTOCOL=file"};
  Pipe output = make_pipe();
  Process git = Process::start([&] {
    check(chdir(directory.c_str()), "enter {}", directory);
    // Git trusts only a repository of its own user's, so root runs it as the owner.
    const struct stat owner = status_at(AT_FDCWD, ".").value();
    const uid_t uid = caller.uid == 0 ? owner.st_uid : caller.uid;
    const gid_t gid = caller.uid == 0 ? owner.st_gid : caller.gid;
    if (geteuid() != uid) {
      check(setgroups(caller.groups.size(), caller.groups.data()), "set groups");
      check(setresgid(gid, gid, gid), "set the group");
      check(setresuid(uid, uid, uid), "set the user");
    }
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    check(dup2(nothing.get(), STDIN_FILENO), "connect stdin");
    check(dup2(output.writer.get(), STDOUT_FILENO), "connect stdout");
    if (quiet) check(dup2(nothing.get(), STDERR_FILENO), "connect stderr");
    std::vector<char*> variables = exec_array(environment);
    environ = variables.data();
    execvp("git", exec_array(words).data());
    return 127;
  });
  output.writer.close();
  std::string text = read_all(output.reader.get(), SIZE_MAX);
  return {git.wait().code.value_or(128), std::move(text)};
}

ScratchDirectory::ScratchDirectory(const Caller& caller)
    : caller_(caller), path_("/var/tmp/stockade-" + hex(random_bytes(8))) {
  const AsCaller as_caller(caller_);
  make_directory(AT_FDCWD, path_, S_IRWXU);
}

ScratchDirectory::~ScratchDirectory() {
  try {
    const AsCaller as_caller(caller_);
    remove_tree(open_at(AT_FDCWD, parent_path(path_), O_PATH).get(), base_name(path_));
  } catch (const Error& error) {
    tell(error);
  }
}

}  // namespace stockade
