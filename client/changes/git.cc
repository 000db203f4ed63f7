#include "client/changes/git.h"

#include "common/console.h"
#include "common/digest.h"
#include "common/path.h"
#include "common/tree.h"

namespace stockade {

ProgramOutcome run_git(const Caller& caller, const std::string& directory,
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
  // Git trusts only a repository of its own user's, so root runs it as the owner.
  struct stat owner{};
  const bool is_owners = stat(directory.c_str(), &owner) == 0 && caller.uid == 0;
  return HostProgram{words,
                     environment,
                     directory,
                     is_owners ? owner.st_uid : caller.uid,
                     is_owners ? owner.st_gid : caller.gid,
                     caller.groups,
                     quiet}
      .run();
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
