#include "supervisor/files/file_system.h"

#include <unistd.h>

#include <algorithm>

#include <sys/file.h>
#include "common/links.h"
#include "common/path.h"
#include "common/text.h"
#include "supervisor/files/layers.h"

namespace stockade {
namespace {

constexpr size_t kMostCovers = 2000;  // Each is a mount.

// The walk may be long, so a child does it.
HiddenPaths hidden_by_policy(const FilePolicy& policy, const Caller& caller,
                             const std::string& workspace) {
  HiddenPaths hidden;
  if (policy.hide.empty()) return hidden;
  try {
    const Value found = in_child([&] {
      const AsCaller as_caller(caller);
      const std::string& base = workspace.empty() ? caller.directory : workspace;
      return to_value(expand_hidden(policy.hide, base, caller));
    });
    hidden = hidden_paths_from(found);
  } catch (const Error& error) {
    throw error.at("files.hide");
  }
  return hidden;
}

// The configuration directory is made if need be, or a task could make it and write the settings.
HiddenPaths own_directories(const Home& home, const Caller& caller, const Grants& grants) {
  if (std::ranges::count(grants.list, Exposure::kWrite, &Grant::access) > 0) {
    try {
      make_directories(home.config, S_IRWXU);
    } catch (const Error& error) {
      if (error.code() != EACCES && error.code() != EROFS) throw;  // Nor can the task.
    }
  }
  HiddenPaths own;
  const Home usual = Home::under(caller.home);
  for (const std::string& path : {home.state, home.config, usual.state, usual.config}) {
    const std::string real = real_path(path);
    if (!real.empty()) own[real] = Hide::kWhole;
  }
  return own;
}

void refuse_if_hidden(const Grant& grant, const Grants& grants, const HiddenPaths& own,
                      const HiddenPaths& hidden) {
  if (is_hidden(own, grant.source)) {
    throw Error(format("{}: {} lies in Stockade's own directory, which no task may see", grant.key,
                       grant.source),
                "move it, or set STOCKADE_HOME to another directory");
  }
  if (grant.source == grants.workspace_source && is_hidden(hidden, grant.source)) {
    throw Error(format("files.hide hides the whole workspace, {}", grant.source),
                "hide less, or use --mode none");
  }
}

// It is the caller's on disk, so that tasks with different ids can share it.
void add_volume(Grants& grants, const PathGrant& volume, const Store& store,
                const RunRequest& request) {
  const Caller& caller = request.caller;
  const std::string target = request.inside().expand(volume.inside);
  if (target == "/" || std::ranges::count(grants.list, target, &Grant::target) > 0) {
    throw Error(format("{}: something else is at {}", kVolumesKey, target),
                "give the volume another place");
  }
  const Fd volumes = store.directory("volumes");
  if (mkdirat(volumes.get(), volume.path.c_str(), 0755) == 0) {
    check(fchownat(volumes.get(), volume.path.c_str(), caller.uid, caller.gid, 0),
          "own the volume {}", volume.path);
  }
  Fd fd = open_beneath(volumes.get(), volume.path, O_PATH | O_DIRECTORY);
  const struct stat status = status_of(fd.get());
  grants.list.push_back(
      {Exposure::kWrite, kVolumesKey, "the volume " + volume.path, target, std::move(fd), status});
}

void add_image_folder(Grants& grants, const FilePolicy& policy, const Image& image) {
  Fd fd = open_real_directory(image.folder);
  const struct stat status = status_of(fd.get());
  grants.workspace_source = image.folder;
  grants.workspace_target = policy.image_folder;
  grants.list.push_back({policy.mode == WorkspaceMode::kCopy ? Exposure::kCopy : Exposure::kRead,
                         "files.workspace", image.folder, policy.image_folder, std::move(fd),
                         status});
}

std::string method_of(Exposure access, bool is_real_copy) {
  if (access == Exposure::kCopy) return is_real_copy ? "copied" : "overlay";
  return access == Exposure::kWrite ? "in-place" : "read-only";
}

}  // namespace

FileSystem::FileSystem(const FilePolicy& policy, const RunRequest& request,
                       const Identity& identity, const MountTable& mounts, const Store& store,
                       int layers)
    : directory_(layers),
      owner_(identity.on_host()),
      root_(Identity{{0, 0}, identity.first_leased_id}.on_host()),
      mounter_(directory_, identity, request.caller, policy.substitutes) {
  Grants grants = [&] {
    const AsCaller as_caller(request.caller);
    return open_grants(policy, request, mounts, identity.first_leased_id.has_value());
  }();
  // A folder of an image is in the state directory, where the caller may not be able to look.
  Caller reader = request.caller;
  if (request.image && !request.image->folder.empty()) {
    add_image_folder(grants, policy, *request.image);
    reader.uid = geteuid();
  }
  workspace_source_ = grants.workspace_source;
  workspace_path_ = grants.workspace_target;
  const HiddenPaths own = own_directories(request.home, request.caller, grants);
  const HiddenPaths by_policy = hidden_by_policy(policy, reader, grants.workspace_source);
  HiddenPaths hidden = by_policy;
  for (const auto& [path, extent] : own) hidden[path] = extent;

  if (request.image) {
    add_image(*request.image, store);
  } else {
    add_scratch(kTmpLayer, "/tmp", 01777);
    add_scratch(kVarTmpLayer, "/var/tmp", 01777);
    add_scratch(kHomeLayer, request.caller.home, 0700);
  }
  for (const PathGrant& volume : policy.volumes) add_volume(grants, volume, store, request);
  std::ranges::sort(grants.list, {}, &Grant::target);
  for (const Grant& grant : grants.list) {
    if (grant.key == kVolumesKey || grant.target == policy.image_folder) {
      add_grant(grant, hidden_within(by_policy, grant.source));
      continue;
    }
    refuse_if_hidden(grant, grants, own, hidden);
    if (is_hidden(hidden, grant.source)) continue;  // A denial beats a grant.
    try {
      add_grant(grant, hidden_within(hidden, grant.source));
    } catch (const Error& error) {
      throw error.at(format("{}: {}", grant.key, grant.source));
    }
  }
  for (const char* system :
       {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys"}) {
    add_covers(system, hidden_within(hidden, system), false);
    if (is_hidden(hidden, system)) covers_.insert(system);
  }
  private_paths_ = find_private_paths(policy, grants, by_policy, reader);
  pin_private_paths();
}

void FileSystem::add_image(const Image& image, const Store& store) {
  try {
    image_in_use_ = open_at(store.directory(Image::kConfigs).get(), image.digest, O_RDONLY);
    lock(image_in_use_.get(), LOCK_SH);
    image_ = mounter_.image(image, store.directory(Image::kLayers).get());
  } catch (const Error& error) {
    throw(error.cure().empty() ? error.with_cure("keep the state directory on ext4, xfs or btrfs")
                               : error)
        .at("files.image");
  }
}

// On disk rather than in memory: builds fill these with gigabytes.
void FileSystem::add_scratch(const char* name, const std::string& target, mode_t mode) {
  if (mkdirat(directory_, name, mode) < 0 && errno != EEXIST)
    throw Error::from_errno(errno, "make the task's " + target);
  const Owner owner = mode & S_ISVTX ? root_ : owner_;  // Careful programs trust no other /tmp.
  check(fchownat(directory_, name, owner.uid, owner.gid, 0), "give {} to the task", target);
  mounts_.try_emplace(target, Mount::bind(directory_, name, kWritableMount), true);
}

void FileSystem::add_grant(const Grant& grant, const HiddenPaths& hidden) {
  if (grant.access == Exposure::kCopy && grant.is_file() && copy_into_scratch(grant)) return;
  // Or the task could move the inner grant aside, and put a host directory of its own there.
  for (const auto& [outer, placed] : mounts_) {
    const std::optional<std::string> path = path_within(grant.target, outer);
    if (path && placed.is_on_host) pin_parents(outer, *path);
  }
  for (CopiedRoot& root : roots_) {
    if (const std::optional<std::string> path = path_within(grant.target, root.target))
      root.mount_points.insert(*path);
  }
  Mounter::Mounted mounted = mounter_.mount(grant, hidden);
  if (grant.key == "files.workspace" && grant.access == Exposure::kCopy && grant.is_directory())
    add_root(grant, hidden, mounted);
  mounts_.insert_or_assign(
      grant.target, Placed{std::move(mounted.mount), false, grant.access == Exposure::kWrite});
  if (grant.access == Exposure::kWrite) add_covers(grant.target, hidden, true);
  if (grant.access == Exposure::kWrite || mounted.is_real_copy) {
    for (const auto& [path, text] : mounter_.substitutes_for(grant, hidden)) {
      substitutes_[join_path(grant.target, path)] = text;
      if (!roots_.empty() && roots_.back().target == grant.target)
        roots_.back().mount_points.insert(path);
    }
  }
  if (grant.target == workspace_path_) {
    workspace_method_ = method_of(grant.access, mounted.is_real_copy);
  }
}

void FileSystem::add_root(const Grant& grant, const HiddenPaths& hidden,
                          const Mounter::Mounted& mounted) {
  const CopiedRoot& root = roots_.emplace_back(
      CopiedRoot{grant.source, grant.target, mounted.layer, mounted.is_real_copy,
                 !path_within(grant.source, workspace_source_), hidden});
  if (!mounted.is_new) return;
  in_child([&] {
    write_manifest(root, directory_);
    return Value();
  });
}

// A file that is a mount point cannot be replaced, which is how most programs save their settings.
bool FileSystem::copy_into_scratch(const Grant& grant) {
  const auto holder = std::find_if(mounts_.rbegin(), mounts_.rend(), [&](const auto& mount) {
    return path_within(parent_path(grant.target), mount.first).has_value();
  });
  if (holder == mounts_.rend() || !holder->second.is_scratch) return false;

  Fd parent = duplicate(holder->second.mount.fd());
  const std::string way = parent_path(grant.target).substr(holder->first.size());
  for (const std::string_view step : split(way, '/')) {
    const std::string name(step);
    if (mkdirat(parent.get(), name.c_str(), 0755) < 0 && errno != EEXIST) {
      throw Error::from_errno(errno, format("make the directory {}", name));
    }
    check(fchownat(parent.get(), name.c_str(), owner_.uid, owner_.gid, AT_SYMLINK_NOFOLLOW),
          "own {}", name);
    parent = open_beneath(parent.get(), name, O_PATH | O_DIRECTORY);
  }
  const std::string name = base_name(grant.target);
  if (!status_at(parent.get(), name)) copy_file(grant.fd.get(), parent.get(), name, owner_);
  return true;
}

// Where there is no overlay to put a whiteout in. If the task could rename a parent of a hidden
// path, it could put files of its own at that path, and the next task would see the real ones.
void FileSystem::add_covers(const std::string& target, const HiddenPaths& hidden,
                            bool is_writable) {
  for (const auto& [path, extent] : hidden) {
    covers_.insert(join_path(target, path));
    if (is_writable) pin_parents(target, path);
  }
  if (covers_.size() + pins_.size() > kMostCovers) {
    throw Error(format("more than {} paths are hidden where the host is writable", kMostCovers),
                "hide their directories, as DIRECTORY/**");
  }
}

// No link or rename leads out of a mount. With its parents fixed too, a later run finds it again.
void FileSystem::pin_private_paths() {
  for (const std::string& path : private_paths_.inside) {
    const auto holder = std::find_if(mounts_.rbegin(), mounts_.rend(), [&](const auto& mount) {
      return path_within(path, mount.first).has_value();
    });
    if (holder == mounts_.rend() || holder->first == path) continue;
    pins_.insert(path);
    pin_parents(holder->first, *path_within(path, holder->first));
  }
  if (covers_.size() + pins_.size() > kMostCovers)
    throw Error(format("files.private: more than {} paths match", kMostCovers),
                "name their directories, as DIRECTORY/**");
}

void FileSystem::pin_parents(const std::string& target, const std::string& path) {
  for (std::string above = parent_path(path); !above.empty(); above = parent_path(above)) {
    pins_.insert(join_path(target, above));
  }
}

void FileSystem::show_to(Sandbox& sandbox) const {
  for (const auto& [target, placed] : mounts_) sandbox.attach(placed.mount, target);
  for (const std::string& target : pins_) sandbox.pin(target);
  for (const std::string& target : covers_) sandbox.cover(target);
  for (const auto& [target, text] : substitutes_)
    sandbox.place(sealed_file("file", text), {target});
}

}  // namespace stockade
