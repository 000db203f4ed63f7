#include "policies/combinations.h"

#include "base/error.h"
#include "base/text.h"
#include "policies/syscall_policy.h"

namespace stockade::policies {

void check_combination(const ProcessPolicy& process, const FilePolicy& files) {
  if (!files.private_paths.empty() && process.may_make_namespaces()) {
    throw Error("files.private: a task that makes mounts of its own could open them unseen",
                "do without --nested and the calls that make namespaces, or hide the files");
  }
  SyscallPolicy(process, files).check();
}

void check_user(const ProcessPolicy& process, const FilePolicy& files) {
  if (files.image.empty() && process.sudo)
    throw Error("process.sudo: only an image has setuid programs that can work",
                "give --image, or use --user root");
  if (files.image.empty() && !is_among(process.user, "user root"))
    throw Error(format("process.user: without an image, \"{}\" is not a choice", process.user),
                "write one of: user, root");
}

}  // namespace stockade::policies
