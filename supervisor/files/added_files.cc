// The parts of FileSystem that no key of a policy asks for: seeds, tokens, tmpfs, and late grants.

#include <unistd.h>

#include <algorithm>

#include "base/os/home_links.h"
#include "base/path.h"
#include "supervisor/files/file_system.h"

namespace stockade::supervisor {

// Where the home is a volume or an image's, the file is shown read-only instead.
void FileSystem::add_seed(const std::string& target, const std::string& text) {
  Fd file = sealed_file("seed", text);
  check(fchmod(file.get(), S_IRUSR | S_IWUSR), "set the mode of {}", target);
  if (!copy_into_scratch({.target = target, .fd = std::move(file)}, true))
    substitutes_[target] = text;
}

void FileSystem::add_token(const std::string& path, const std::string& target,
                           const std::string& text) {
  const std::string name = staging_.new_name("token");
  const Fd& file = tokens_[path] =
      open_at(staging_.directory(), name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
  check(fchown(file.get(), owner_.uid, owner_.gid), "give a token to the task");
  renew_token(path, text);
  mounts_.insert_or_assign(
      target, Placed{sandbox::Mount::bind(staging_.directory(), name, sandbox::kReadOnlyMount)});
}

// The file keeps one size, so that a reader never finds it cut short.
void FileSystem::renew_token(const std::string& path, const std::string& text) const {
  constexpr size_t kSize = 4096;
  const auto file = tokens_.find(path);
  if (file == tokens_.end()) return;
  if (text.size() > kSize) throw Error("a login's token has more than 4KiB");
  std::string padded = text;
  padded.resize(kSize, ' ');
  check(pwrite(file->second.get(), padded.data(), kSize, 0), "write a token");
}

void FileSystem::fit_to(const sandbox::Plan& plan) {
  if (plan.sudo) {
    image_.value().allow_setuid();
    for (const auto& [target, placed] : mounts_) {
      if (placed.is_volume) placed.mount.allow_setuid();
    }
  }
  if (!plan.container) return;
  for (const std::string& target : plan.container->read_only_volumes)
    mounts_.at(target).mount.make_read_only();
  for (const auto& [target, source] : plan.container->real_sources) {
    if (const auto placed = mounts_.find(target);
        placed != mounts_.end() && placed->second.source != source)
      throw Error(ErrorKind::kForbidden,
                  format("{} has become a link to {}", source, placed->second.source),
                  "remove the link");
  }
  constexpr size_t kMostTmpfs = 64;
  if (plan.container->tmpfs.size() > kMostTmpfs)
    throw Error(format("there are more than {} tmpfs mounts", kMostTmpfs), "use fewer");
  for (const auto& [path, tmpfs] : plan.container->tmpfs) {
    const std::string target = normal_path("/" + path);
    if (target == "/" || mounts_.contains(target))
      throw Error(format("tmpfs: something else is at {}", target), "give it another place");
    const Owner owner =
        sandbox::Identity{{tmpfs.uid, tmpfs.gid}, plan.identity.first_leased_id}.on_host();
    std::vector<sandbox::Mount::Option> options = {{"mode", format("{:o}", tmpfs.mode & 07777)},
                                                   {"uid", std::to_string(owner.uid)},
                                                   {"gid", std::to_string(owner.gid)}};
    if (tmpfs.bytes > 0) options.push_back({"size", std::to_string(tmpfs.bytes)});
    mounts_.emplace(target,
                    Placed{sandbox::Mount::create("tmpfs", options, sandbox::kWritableMount)});
    areas_.try_emplace(target, Area{.path = target});
  }
}

void FileSystem::refuse_if_taken(const Grant& grant) const {
  const auto refusal = [&](std::string_view why, const std::string& other) {
    return Error(ErrorKind::kConflict, format("--read: {} {} {}", grant.target, why, other),
                 "give it another place, as PATH:INSIDE");
  };
  for (const auto& [target, placed] : mounts_) {
    if (path_within(target, grant.target)) throw refusal("would cover the task's", target);
  }
  for (const store::CopiedRoot& root : roots_) {
    if (path_within(grant.target, root.target))
      throw refusal("is in the task's copy of", root.source);
  }
  if (is_reserved_inside(grant.target)) throw refusal("is part of", "the task's system");
  if (is_hidden(hidden_, grant.source))
    throw Error(ErrorKind::kForbidden, format("--read: {} is hidden from the task", grant.source),
                "grant another path");
}

std::map<std::string, sandbox::Mount> FileSystem::mount_late(const policies::PathGrant& named,
                                                             const policies::FilePolicy& policy,
                                                             const protocol::RunRequest& request,
                                                             const sandbox::MountTable& mounts) {
  if (!policy.private_paths.empty())
    throw Error("--read: the task has private files, which were found at its start",
                "resume it with --read");
  Grants grants = [&] {
    const AsCaller as_caller(caller_);
    return open_read_grant(named, policy, request, mounts, staging_.is_privileged());
  }();
  if (request.admitted) keep_to_callers_rights(grants);
  grants.workspace_source = workspace_source_;
  const HidingPlan hiding = plan_hiding(policy, grants, caller_, {});
  hidden_.insert(hiding.paths.begin(), hiding.paths.end());
  refuse_if_taken(grants.list.at(0));
  std::map<std::string, sandbox::Mount> made;
  for (const Grant& grant : grants.list) {
    if (is_hidden(hidden_, grant.source)) continue;
    HiddenPaths masked = hidden_within(hidden_, grant.source);
    for (const auto& [path, extent] : hidden_within(hiding.missing, grant.source)) {
      if (!path.empty() && !is_hidden(masked, path)) masked[path] = extent;
    }
    for (const std::string& path : grant.covered) {
      if (!is_hidden(masked, path)) masked[path] = Hide::kWhole;
    }
    std::optional<Mounter::Mounted> mounted =
        grant.is_directory() ? mounter_.try_overlay(grant, masked) : mounter_.mount(grant, {});
    if (!mounted)
      throw Error(format("--read: {} cannot be an overlay here", grant.source),
                  "resume the task with --read");
    made.emplace(grant.target, std::move(mounted->mount));
  }
  return made;
}

}  // namespace stockade::supervisor
