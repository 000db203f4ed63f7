#include "supervisor/environment.h"

#include <sys/utsname.h>

#include <array>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/links.h"
#include "base/text.h"
#include "store/files/git_head.h"
#include "store/layers/view.h"

namespace stockade::supervisor {
namespace {

constexpr auto kLockFiles = std::to_array<const char*>(
    {"Cargo.lock", "Gemfile.lock", "Pipfile.lock", "bun.lock", "composer.lock", "flake.lock",
     "go.sum", "package-lock.json", "pnpm-lock.yaml", "poetry.lock", "requirements.txt", "uv.lock",
     "yarn.lock"});
constexpr off_t kLargestLockFile = 64 << 20;

Value lock_file_digests(const std::string& workspace) {
  const store::View view(open_real_directory(workspace), Caller());
  const store::Node root = view.root();
  Value digests = Object{};
  for (const char* name : kLockFiles) {
    try {
      const std::optional<store::Node> file = view.child(root, name);
      if (file && file->is_file() && file->status.st_size <= kLargestLockFile) {
        digests.add(name, sha256_of_file(view.open_file(*file).get(), kLargestLockFile));
      }
    } catch (const Error& error) {
      if (error.code() != EACCES) throw;
    }
  }
  return digests;
}

}  // namespace

Object describe_environment(const protocol::RunRequest& request, const std::string& workspace) {
  const Caller& caller = request.caller;
  utsname system{};
  check(uname(&system), "name the kernel");
  Object fields = {{"directory", caller.directory},
                   {"caller", caller.uid},
                   {"kernel", format("{} {} {}", system.sysname, system.release, system.machine)},
                   {"boot_id", trim(read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id"))},
                   {"version", STOCKADE_VERSION}};
  if (request.image)
    fields.push_back({"image", Object{{"name", request.image->name},
                                      {"digest", "sha256:" + request.image->digest}}});
  if (workspace.empty() || (request.image && !request.image->folder.empty())) return fields;
  const AsCaller as_caller(caller);
  const std::string commit =
      store::head_commit(store::find_git_directories(workspace), store::read_small_file);
  fields.push_back({"git_commit", commit.empty() ? Value() : Value(commit)});
  fields.push_back({"lock_files", lock_file_digests(workspace)});
  return fields;
}

}  // namespace stockade::supervisor
