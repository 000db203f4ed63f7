#include "supervisor/files/grants.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/links.h"
#include "base/path.h"
#include "policies/untrusted.h"
#include "store/files/worktree.h"

namespace stockade::supervisor {
namespace {

// The task's root is taken, so a workspace that is the host's root appears here.
constexpr const char* kHostRootTarget = "/host";

Grant open_grant(Exposure access, const std::string& key, const std::string& path,
                 const std::string& target) {
  // Through /proc, a path could name one of this process's own descriptors.
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  Fd fd(check(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how), "open {}", path));
  const struct stat status = status_of(fd.get());
  const int needed = S_ISDIR(status.st_mode)                              ? R_OK | X_OK
                     : S_ISREG(status.st_mode)                            ? R_OK
                     : S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode) ? R_OK | W_OK
                                                                          : W_OK;
  check(faccessat(fd.get(), "", needed, AT_EACCESS | AT_EMPTY_PATH), "use {}", path);
  std::string source = read_link(AT_FDCWD, proc_path(fd.get()));
  return {access, key, std::move(source), target, std::move(fd), status};
}

class GrantOpener {
 public:
  GrantOpener(const policies::FilePolicy& policy, const protocol::RunRequest& request,
              const sandbox::MountTable& mounts, bool privileged)
      : request_(request),
        caller_(request.caller),
        mounts_(mounts),
        privileged_(privileged),
        image_folder_(policy.image_folder),
        untrusted_(policies::untrusted_directories(policy, caller_)) {
    if (!request.image) grants_.home_links = HomeLinks(caller_.home);
  }

  void add_workspace(const policies::PathGrant& named, policies::WorkspaceMode mode) {
    const Exposure access = mode == policies::WorkspaceMode::kCopy      ? Exposure::kCopy
                            : mode == policies::WorkspaceMode::kInPlace ? Exposure::kWrite
                                                                        : Exposure::kRead;
    Grant workspace = open(access, "files.workspace", named);
    if (!workspace.is_directory()) {
      throw Error(format("files.workspace: {} is not a directory", workspace.source), "name one");
    }
    const std::string home = real_path(caller_.home);
    if (!request_.workspace_is_named &&
        (workspace.source == "/" || path_within(home, workspace.source))) {
      throw Error(format("the workspace would be {}, which holds the whole home directory",
                         workspace.source),
                  "cd to a project, name the directory with --workspace, or use --mode none");
    }
    if (workspace.target == "/" && named.inside.empty())
      workspace.target = workspace.named_target = kHostRootTarget;
    grants_.workspace_source = workspace.source;
    grants_.workspace_target = workspace.target;

    const std::string repository =
        store::repository_of_worktree(workspace.fd.get(), workspace.source);
    add(std::move(workspace));
    // The host changes only where a grant says so, and no grant names the repository.
    if (!repository.empty()) {
      add(open_grant(access == Exposure::kCopy ? Exposure::kCopy : Exposure::kRead,
                     "files.workspace", repository, repository));
    }
  }

  void add_all(Exposure access, const std::string& key, const std::set<policies::PathGrant>& list) {
    for (const policies::PathGrant& named : list) {
      if (key == "files.read_if_present" && real_path(caller_.expand(named.path)).empty()) continue;
      add(open(access, key, named));
    }
  }

  // Call it last, since a cache gives way to any grant or volume through which the task can write.
  void add_caches(const policies::FilePolicy& policy) {
    // Where a variable has moved a cache, the entry that says so comes before the usual place.
    std::vector<policies::PathGrant> caches(policy.caches.begin(), policy.caches.end());
    std::ranges::stable_partition(
        caches, [](const policies::PathGrant& one) { return !one.inside.empty(); });
    for (const policies::PathGrant& named : caches) {
      if (real_path(caller_.expand(named.path)).empty() || is_taken(named, policy)) continue;
      const size_t count = grants_.list.size();
      try {
        Grant cache = open(Exposure::kCopy, kCachesKey, named);
        if (!cache.is_directory())
          throw Error(format("{}: {} is not a directory", kCachesKey, cache.source));
        add(std::move(cache));
      } catch (const Error& error) {
        if (error.code() != 0 && error.code() != EACCES) throw;
        grants_.list.resize(count);
        grants_.warnings.push_back(format("{}; the task starts without that cache", error.what()));
      }
    }
  }

  Grants finish() { return std::move(grants_); }

 private:
  std::string named_target_of(const policies::PathGrant& named) const {
    return request_.inside().expand(named.inside.empty() ? named.path : named.inside);
  }
  std::string target_of(const policies::PathGrant& named) const {
    return grants_.home_links.resolve(named_target_of(named));
  }

  // A volume that is the whole home is an agent's, and was not made to replace the caches.
  bool is_taken(const policies::PathGrant& cache, const policies::FilePolicy& policy) const {
    const std::string target = target_of(cache);
    const auto by_grant = [&](const Grant& grant) {
      return grant.target == target ||
             (grant.access != Exposure::kRead && path_within(target, grant.target));
    };
    const auto by_volume = [&](const policies::PathGrant& volume) {
      return target_of(volume) != target_of({"~"}) && path_within(target, target_of(volume));
    };
    return std::ranges::any_of(grants_.list, by_grant) ||
           std::ranges::any_of(policy.volumes, by_volume);
  }

  Grant open(Exposure access, const std::string& key, const policies::PathGrant& named) const {
    try {
      refuse_planted_link(caller_.expand(named.path), untrusted_);
      Grant grant = open_grant(access, key, caller_.expand(named.path), named_target_of(named));
      grant.target = target_of(named);
      return grant;
    } catch (const Error& error) {
      if (!error.cure().empty()) throw error.at(key);
      throw error.at(key).with_cure("name a path that exists, and that you may use");
    }
  }

  void check_usable(const Grant& grant) const {
    const auto refuse = [&](std::string_view why, const char* cure) {
      return Error(format("{}: {} {}", grant.key, grant.source, why), cure);
    };
    if (grant.target == "/" || path_within(grant.target, "/proc") ||
        grant.target == image_folder_) {
      throw refuse(format("cannot take the place of the task's {}", grant.target),
                   "give it another place, as PATH:INSIDE");
    }
    if (request_.allowed_paths &&
        !request_.allowed_paths->holds(grant.source, grant.access == Exposure::kWrite))
      throw refuse("is beyond the paths that this caller may use", "ask the operator for it");
    const bool is_special = !grant.is_directory() && !grant.is_file();
    if (is_special && grant.access != Exposure::kWrite) {
      throw refuse("is a socket, pipe or device, which cannot be copied or made read-only",
                   "grant it with --write");
    }
    const sandbox::MountEntry* mount = sandbox::mount_holding(mounts_, grant.source);
    if (!grant.source.starts_with('/') || (!is_special && mount && mount->is_kernel_interface())) {
      throw refuse("is a view of the host's kernel, not a file", "grant files, or single devices");
    }
  }

  // Of two grants of one path, the wider holds.
  void add(Grant grant) {
    check_usable(grant);
    std::vector<Grant> inner = grant.is_directory() ? mounts_within(grant) : std::vector<Grant>();
    const auto rival = std::ranges::find(grants_.list, grant.target, &Grant::target);
    if (rival == grants_.list.end()) {
      grants_.list.push_back(std::move(grant));
    } else if (rival->source != grant.source) {
      throw Error(format("{}: both {} and {} would be at {}", grant.key, rival->source,
                         grant.source, grant.target),
                  "give one another place, as PATH:INSIDE");
    } else if (grant.access > rival->access) {
      *rival = std::move(grant);
    }
    for (Grant& mounted : inner) add(std::move(mounted));
  }

  // An overlay omits mounts, and so does an idmapped bind. Each becomes a grant of its own.
  std::vector<Grant> mounts_within(Grant& outer) const {
    std::vector<Grant> inner;
    for (const sandbox::MountEntry& mount : mounts_) {
      const std::optional<std::string> rest = path_within(mount.point, outer.source);
      if (!rest || rest->empty()) continue;
      // The kernel lets no ordinary user look beneath a mount, as an overlay would.
      if (!privileged_ && (outer.access != Exposure::kWrite || mount.is_kernel_interface())) {
        throw Error(format("{}: {} holds the mount {}", outer.key, outer.source, mount.point),
                    format("{}; or grant directories that hold no mount", kSetupCure));
      }
      if (!privileged_ || !is_directly_within(mount, outer)) continue;
      if (caller_.uid != 0 && !real_path(mount.point).empty()) outer.covered.insert(*rest);
      if (mount.is_kernel_interface()) continue;
      try {
        Grant grant =
            open_grant(outer.access, outer.key, mount.point, join_path(outer.named_target, *rest));
        grant.target = join_path(outer.target, *rest);
        if (!grant.is_directory() && (!grant.is_file() || outer.needs_overlay())) continue;
        inner.push_back(std::move(grant));
        outer.covered.erase(*rest);
      } catch (const Error& error) {
        // Not the caller's to see, or buried under a later mount.
        if (error.code() != EACCES && error.code() != ENOENT) throw error.at(outer.key);
      }
    }
    return inner;
  }

  // Deeper mounts are added with their own parent.
  bool is_directly_within(const sandbox::MountEntry& mount, const Grant& outer) const {
    return sandbox::mount_holding(mounts_, mount.point) == &mount &&
           sandbox::mount_holding(mounts_, parent_path(mount.point)) ==
               sandbox::mount_holding(mounts_, outer.source);
  }

  const protocol::RunRequest& request_;
  const Caller& caller_;
  const sandbox::MountTable& mounts_;
  bool privileged_;
  std::string image_folder_;
  std::vector<std::string> untrusted_;
  Grants grants_;
};

}  // namespace

store::HostTree Grants::with_image_folder(store::HostTree tree, const Caller& caller) const {
  if (image_folder) tree.add_base(workspace_source, {duplicate(image_folder.get()), caller}, {});
  return tree;
}

Grants open_grants(const policies::FilePolicy& policy, const protocol::RunRequest& request,
                   const sandbox::MountTable& mounts, bool privileged) {
  GrantOpener opener(policy, request, mounts, privileged);
  if (policy.mode != policies::WorkspaceMode::kNone && policy.image_folder.empty())
    opener.add_workspace(policy.workspace, policy.mode);
  opener.add_all(Exposure::kRead, "files.read", policy.read);
  opener.add_all(Exposure::kRead, "files.read_if_present", policy.read_if_present);
  opener.add_all(Exposure::kCopy, "files.copy", policy.copy);
  opener.add_all(Exposure::kWrite, "files.write", policy.write);
  opener.add_caches(policy);
  return opener.finish();
}

Grants open_read_grant(const policies::PathGrant& named, const policies::FilePolicy& policy,
                       const protocol::RunRequest& request, const sandbox::MountTable& mounts,
                       bool privileged) {
  GrantOpener opener(policy, request, mounts, privileged);
  opener.add_all(Exposure::kRead, "--read", {named});
  return opener.finish();
}

}  // namespace stockade::supervisor
