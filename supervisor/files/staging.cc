#include "supervisor/files/staging.h"

#include "store/files/root.h"

namespace stockade::supervisor {

std::string Staging::new_name(std::string_view role) {
  return format("{}{}{}", store::kTransientPrefix, role, next_number_++);
}

// It is in memory also because no lower layer may lie within another, as the state directory can.
int Staging::directory() {
  if (!directory_) {
    const std::string name = new_name("staging");
    check(mkdirat(files_, name.c_str(), S_IRWXU), "make the staging directory");
    directory_.emplace(sandbox::Mount::create("tmpfs", {{"mode", "700"}}, MOUNT_ATTR_NOSUID),
                       files_, name);
  }
  return directory_->fd();
}

// Linux 6.1 takes as a layer only a mount that is attached.
int Staging::stage(sandbox::Mount mount) {
  const std::string name = new_name("lower");
  check(mkdirat(directory(), name.c_str(), S_IRWXU), "make the directory {}", name);
  mount.attach(directory(), name);
  return staged_.emplace_back(std::move(mount)).fd();
}

bool Staging::give_to_task(const sandbox::Mount& mount, const struct stat& top, Owners owners) {
  if (!is_privileged()) return true;
  // Root may use anyone's files, so its task takes the place of the owner.
  const Owner owner = owners == Owners::kImage ? identity_.inside
                      : caller_.uid == 0       ? Owner{top.st_uid, top.st_gid}
                                               : Owner{caller_.uid, caller_.gid};
  // An exec can be any user of the block, its root too. All of a volume was made by tasks.
  const sandbox::OtherOwners others = caller_.uid == 0 || owners != Owners::kHost
                                          ? sandbox::OtherOwners::kInBlock
                                          : sandbox::OtherOwners::kUnmapped;
  Fd& mapping = mappings_[{owner.uid, owner.gid, others}];
  if (!mapping) mapping = sandbox::make_mount_mapping(owner, identity_, others);
  return mount.try_idmap(mapping.get());
}

std::optional<sandbox::Mount> Staging::try_overlay(std::vector<int> lower, int upper,
                                                   bool has_trusted_marks) try {
  const Fd work = upper < 0 ? Fd() : make_directory(files_, new_name("work"), S_IRWXU);
  const Fd stage = lower.size() <= sandbox::kMostUnstagedLayers
                       ? Fd()
                       : make_directory(directory(), new_name("stage"), S_IRWXU);
  return sandbox::make_overlay(
      {std::move(lower), upper, work.get(), has_trusted_marks, stage.get()});
} catch (const Error& error) {
  // This is how the kernel says that it has no overlays, or that a file system cannot be a layer.
  if (error.code() != EINVAL && error.code() != ENODEV && error.code() != EPERM &&
      error.code() != EOPNOTSUPP)
    throw;
  return std::nullopt;
}

}  // namespace stockade::supervisor
