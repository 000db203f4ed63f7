#include "protocol/launch_spec.h"

#include "base/plain.h"
#include "base/text.h"
#include "policies/syscall_policy.h"

namespace stockade {

Orders Orders::read(const Value& plain) {
  return from_plain<Orders>(plain);
}

Value Orders::plain() const {
  return to_plain(*this);
}

void check_combination(const ProcessPolicy& process, const FilePolicy& files) {
  if (!files.private_paths.empty() && process.may_make_namespaces()) {
    throw Error("files.private: a task that makes mounts of its own could open them unseen",
                "do without --nested and the calls that make namespaces, or hide the files");
  }
  SyscallPolicy(process, files).check();
}

void check_user(const ProcessPolicy& process, const FilePolicy& files) {
  if (files.image.empty() && !is_among(process.user, "user root"))
    throw Error(format("process.user: without an image, \"{}\" is not a choice", process.user),
                "write one of: user, root");
}

}  // namespace stockade
