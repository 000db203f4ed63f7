#include "supervisor/files/mounter.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/os/process.h"
#include "base/path.h"
#include "supervisor/files/layers.h"
#include "supervisor/files/relay.h"

namespace stockade::supervisor {
namespace {

bool allows_everyone(const Grant& grant, mode_t bits) {
  return (grant.status.st_mode & bits) == bits;
}

uint64_t attributes_for(const Grant& grant) {
  return grant.access == Exposure::kRead ? sandbox::kReadOnlyMount : sandbox::kWritableMount;
}

// How the kernel says that it has no overlays, or that a file system cannot be such a layer.
bool means_no_overlay(const Error& error) {
  return error.code() == EINVAL || error.code() == ENODEV || error.code() == EPERM ||
         error.code() == EOPNOTSUPP;
}

}  // namespace

Mounter::Mounted Mounter::mount(const Grant& grant, const HiddenPaths& hidden) {
  if (S_ISCHR(grant.status.st_mode) || S_ISBLK(grant.status.st_mode)) return {device(grant)};
  if (grant.access == Exposure::kWrite) return {writable(grant)};
  if (grant.is_file()) return file(grant);
  if (status_at(directory_, layer_name("copy", grant))) return real_copy(grant, hidden);
  // A read grant is an overlay too: a read-only bind would not stop the task from connecting to a
  // socket in it.
  if (std::optional<Mounted> mounted = try_overlay(grant, hidden)) return std::move(*mounted);
  return real_copy(grant, hidden);
}

std::optional<Mounter::Mounted> Mounter::try_overlay(const Grant& grant,
                                                     const HiddenPaths& hidden) {
  const std::string upper = layer_name("upper", grant);
  const bool is_inherited = status_at(directory_, upper).has_value();
  if (std::optional<sandbox::Mount> mount = overlay(grant, hidden))
    return Mounted{std::move(*mount), false, upper};
  if (is_inherited)
    throw Error("the earlier run's changes need an overlay, which cannot be had now");
  remove_tree(directory_, upper);
  return std::nullopt;
}

std::pair<sandbox::Mount, Fd> Mounter::socket(const Grant& grant, int type) {
  const std::string name = new_name("socket");
  const Owner owner = identity_.on_host();
  Fd listener = listen_in(staging(), name, type);
  const mode_t mode = (grant.status.st_mode & 0777) | S_IRUSR | S_IWUSR;
  check(fchownat(staging(), name.c_str(), owner.uid, owner.gid, 0), "give a socket to the task");
  check(fchmodat(staging(), name.c_str(), mode, 0), "set a socket's mode");
  return {sandbox::Mount::bind(staging(), name, sandbox::kWritableMount), std::move(listener)};
}

std::string Mounter::layer_name(std::string_view role, const Grant& grant) {
  if (grant.access != Exposure::kCopy) return new_name(role);
  return format("{}-{}", role, sha256_hex(grant.source + '\0' + grant.named_target).substr(0, 16));
}

// In memory, also because no lower layer may lie within another, as the state directory can.
int Mounter::staging() {
  if (!staging_) {
    const std::string name = new_name("staging");
    check(mkdirat(directory_, name.c_str(), S_IRWXU), "make the staging directory");
    staging_.emplace(sandbox::Mount::create("tmpfs", {{"mode", "700"}}, MOUNT_ATTR_NOSUID),
                     directory_, name);
  }
  return staging_->fd();
}

bool Mounter::give_to_task(const sandbox::Mount& mount, const Grant& grant) {
  if (!is_privileged()) return true;
  // Root may use anyone's files, so its task takes the place of the owner.
  const Owner owner = caller_.uid == 0 ? Owner{grant.status.st_uid, grant.status.st_gid}
                                       : Owner{caller_.uid, caller_.gid};
  // An exec can be any user of the block, its root too. All of a volume was made by tasks.
  const sandbox::Others others = caller_.uid == 0 || grant.key == kVolumesKey
                                     ? sandbox::Others::kInBlock
                                     : sandbox::Others::kUnmapped;
  Fd& mapping = mappings_[{owner.uid, owner.gid, others}];
  if (!mapping) mapping = sandbox::make_mount_mapping(owner, identity_, others);
  return mount.try_idmap(mapping.get());
}

sandbox::Mount Mounter::writable(const Grant& grant) {
  sandbox::Mount mount = sandbox::Mount::bind(
      grant.fd.get(), "", sandbox::kWritableMount,
      is_privileged() ? sandbox::Mount::Depth::kOne : sandbox::Mount::Depth::kWithSubmounts);
  // Only in a directory could the task leave files that have its leased ids.
  if (give_to_task(mount, grant) || (!grant.is_directory() && allows_everyone(grant, S_IWOTH))) {
    return mount;
  }
  throw Error(format("the file system of {} cannot be idmapped, so a task with ids of its own "
                     "cannot write there",
                     grant.source),
              "use a path on ext4, xfs or btrfs, use --copy or --mode copy, or run without root");
}

// /dev cannot be idmapped, so the task gets a node of its own for the same device.
sandbox::Mount Mounter::device(const Grant& grant) {
  if (!is_privileged() || allows_everyone(grant, S_IROTH | S_IWOTH)) {
    return sandbox::Mount::bind(grant.fd.get(), "", sandbox::kDeviceMount);
  }
  const std::string name = new_name("device");
  const Owner owner = identity_.on_host();
  const mode_t mode = grant.status.st_mode & (S_IFMT | 0666);
  check(mknodat(staging(), name.c_str(), mode, grant.status.st_rdev), "make a device node");
  check(fchownat(staging(), name.c_str(), owner.uid, owner.gid, 0), "give a device to the task");
  return sandbox::Mount::bind(staging(), name, sandbox::kDeviceMount);
}

Mounter::Mounted Mounter::file(const Grant& grant) {
  if (grant.access == Exposure::kRead) {
    sandbox::Mount mount = sandbox::Mount::bind(grant.fd.get(), "", sandbox::kReadOnlyMount);
    if (give_to_task(mount, grant) || allows_everyone(grant, S_IROTH)) return {std::move(mount)};
  }
  const std::string name = layer_name("file", grant);
  if (!status_at(directory_, name))
    copy_file(grant.fd.get(), directory_, name, identity_.on_host());
  return {sandbox::Mount::bind(directory_, name, attributes_for(grant)), true};
}

// Returns the grant as a lower layer, or -1 if the task could not use the files in it.
int Mounter::lower_layer(const Grant& grant) {
  if (!is_privileged() || grant.key == kPackagesKey) return grant.fd.get();
  sandbox::Mount mount = sandbox::Mount::bind(grant.fd.get(), "", sandbox::kReadOnlyMount);
  if (!give_to_task(mount, grant)) {
    const bool is_public = allows_everyone(grant, S_IROTH | S_IXOTH);
    return grant.access == Exposure::kRead && is_public ? grant.fd.get() : -1;
  }
  return stage(std::move(mount));
}

// The overlay uses user.* xattrs even under root, so that a layer has one form, and a task's
// changes can become a layer.
sandbox::Mount Mounter::image(const Image& image, int layers) {
  if (is_privileged()) {
    sandbox::Mount mount = sandbox::Mount::bind(layers, "", sandbox::kReadOnlyMount);
    if (!mount.try_idmap(
            sandbox::make_mount_mapping(identity_.inside, identity_, sandbox::Others::kInBlock)
                .get()))
      throw Error("the state directory's file system cannot be idmapped",
                  "keep it on ext4, xfs or btrfs");
    layers = stage(std::move(mount));
  }
  std::vector<Fd> lower;
  lower.reserve(image.layers.size());
  for (const std::string& name : image.layers)
    lower.push_back(open_beneath(layers, name, O_PATH | O_DIRECTORY));
  Fd upper = descend(directory_, store::kImageLayer);
  if (!upper) {
    const Owner root = sandbox::Identity{{0, 0}, identity_.first_leased_id}.on_host();
    upper = make_directory(directory_, store::kImageLayer, 0755);
    check(fchown(upper.get(), root.uid, root.gid), "give the root directory to the task");
  }
  const Fd work = make_directory(directory_, new_name("work"), S_IRWXU);
  return sandbox::make_overlay(
      {.lower = borrow(lower), .upper = upper.get(), .work = work.get(), .stage = staging()});
}

// Linux 6.1 takes as a layer only a mount that is attached.
int Mounter::stage(sandbox::Mount mount) {
  const std::string name = new_name("lower");
  check(mkdirat(staging(), name.c_str(), S_IRWXU), "make the directory {}", name);
  mount.attach(staging(), name);
  return lower_layers_.emplace_back(std::move(mount)).fd();
}

std::optional<sandbox::Mount> Mounter::overlay(const Grant& grant, const HiddenPaths& hidden) {
  // The task must not own a package's masks, or it could enter what only their owner may.
  const Owner owner = grant.key == kPackagesKey ? Owner{geteuid(), getegid()} : identity_.on_host();
  sandbox::OverlayLayers layers{.lower = {lower_layer(grant)}, .privileged = is_privileged()};
  if (layers.lower[0] < 0) return std::nullopt;
  try {
    Masks masks;
    Fd upper;
    Fd work;
    if (!hidden.empty() || grant.access == Exposure::kRead) {
      masks = {make_directory_like(staging(), new_name("emptied"), grant.status, owner),
               make_directory_like(staging(), new_name("whiteouts"), grant.status, owner)};
      fill_masks(masks, grant.fd.get(), hidden, owner);
      for (const auto& [path, text] : substitutes_for(grant, hidden))
        put_substitute(masks, path, text, owner);
      layers.lower.insert(layers.lower.begin(), {masks.emptied.get(), masks.whiteouts.get()});
    }
    if (grant.access == Exposure::kCopy) {
      const std::string name = layer_name("upper", grant);
      upper = descend(directory_, name);
      if (!upper) upper = make_directory_like(directory_, name, grant.status, owner);
      work = make_directory(directory_, new_name("work"), S_IRWXU);
      layers.upper = upper.get();
      layers.work = work.get();
    }
    return sandbox::make_overlay(layers);
  } catch (const Error& error) {
    if (!means_no_overlay(error)) throw;
    return std::nullopt;
  }
}

std::map<std::string, std::string> Mounter::substitutes_for(const Grant& grant,
                                                            const HiddenPaths& hidden) const {
  std::map<std::string, std::string> texts;
  for (const auto& [source, text] : substitutes_) {
    const std::optional<std::string> path = path_within(source, grant.source);
    if (path && hidden.contains(*path)) texts[*path] = text;
  }
  return texts;
}

Mounter::Mounted Mounter::real_copy(const Grant& grant, const HiddenPaths& hidden) {
  const std::string name = layer_name("copy", grant);
  const bool is_new = !status_at(directory_, name);
  if (is_new) {
    const Fd copy = make_directory_like(directory_, name, grant.status, identity_.on_host());
    in_child([&] {
      copy_tree(grant.fd.get(), copy.get(), hidden, identity_.on_host(), caller_);
      return Value();
    });
  }
  return {sandbox::Mount::bind(directory_, name, attributes_for(grant)), true, name, is_new};
}

}  // namespace stockade::supervisor
