#include "sandbox/mount.h"

#include <sched.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

int set_attributes(int mount, unsigned flags, mount_attr attributes) {
  return mount_setattr(mount, "", AT_EMPTY_PATH | flags, &attributes, sizeof attributes);
}

}  // namespace

Mount Mount::create(const char* type, const std::vector<Option>& options, uint64_t attributes) {
  const Fd context(check(fsopen(type, FSOPEN_CLOEXEC), "use the {} file system", type));
  for (const auto& [name, value] : options) {
    check(fsconfig(context.get(), value.empty() ? FSCONFIG_SET_FLAG : FSCONFIG_SET_STRING,
                   name.c_str(), value.empty() ? nullptr : value.c_str(), 0),
          "set the {} option {}", type, name);
  }
  check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "mount {}", type);
  return Mount(Fd(check(fsmount(context.get(), FSMOUNT_CLOEXEC, attributes), "mount {}", type)));
}

Mount Mount::bind(int directory, const std::string& path, uint64_t attributes, Depth depth) {
  const unsigned recursion = depth == Depth::kWithSubmounts ? AT_RECURSIVE : 0;
  const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | recursion;
  const std::string_view name = path.empty() ? "it" : std::string_view(path);
  Mount mount(Fd(check(open_tree(directory, path.c_str(), flags), "bind {}", name)));
  check(set_attributes(mount.fd(), recursion, {.attr_set = attributes, .propagation = MS_PRIVATE}),
        "restrict the mount of {}", name);
  return mount;
}

bool Mount::try_idmap(int user_namespace) const {
  const int result = set_attributes(
      fd(), 0, {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<uint64_t>(user_namespace)});
  // EPERM: it is idmapped already.
  if (result < 0 && (errno == EINVAL || errno == EPERM)) return false;
  check(result, "idmap a mount");
  return true;
}

void Mount::allow_setuid() const {
  check(set_attributes(fd(), 0, {.attr_clr = MOUNT_ATTR_NOSUID}), "let setuid programs work");
}

void Mount::make_read_only() const {
  check(set_attributes(fd(), 0, {.attr_set = MOUNT_ATTR_RDONLY}), "make a mount read-only");
}

void Mount::attach(int directory, const std::string& path) const {
  const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
  check(move_mount(fd(), "", directory, path.c_str(), flags), "attach a mount");
}

StagedMount::StagedMount(Mount mount, int directory, const std::string& path)
    : mount_(std::move(mount)) {
  mount_.attach(directory, path);
}

StagedMount::~StagedMount() {
  if (fd() >= 0) umount2(proc_path(fd()).c_str(), MNT_DETACH);
}

void enter_private_mounts() {
  check(unshare(CLONE_NEWNS), "make a mount namespace");
  // A slave still hears of the host's unmounts, and so keeps no disk busy.
  check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "stop mounts from propagating");
}

Mount make_overlay(const OverlayLayers& layers) {
  std::vector<std::string> lower;
  lower.reserve(layers.lower.size());
  for (const int layer : layers.lower) lower.push_back(proc_path(layer));
  std::vector<Mount::Option> options = {
      {"lowerdir", join(lower, ":")}, {"metacopy", "off"}, {"index", "off"}, {"xino", "auto"}};
  if (!layers.privileged) options.push_back({"userxattr"});
  if (layers.upper < 0) return Mount::create("overlay", options, kReadOnlyMount);

  // Without volatile, unmounting syncs the whole file system of the upper layer.
  options.insert(
      options.end(),
      {{"upperdir", proc_path(layers.upper)}, {"workdir", proc_path(layers.work)}, {"volatile"}});
  if (layers.privileged) options.push_back({"redirect_dir", "on"});
  if (layers.stage < 0) return Mount::create("overlay", options, kWritableMount);

  std::string text;
  for (const auto& [name, value] : options)
    text += format("{}{}{},", name, value.empty() ? "" : "=", value);
  check(mkdirat(layers.stage, "stage", S_IRWXU), "make a mount point");
  check(mount("overlay", (proc_path(layers.stage) + "/stage").c_str(), "overlay",
              MS_NOSUID | MS_NODEV, text.c_str()),
        "mount overlay");
  return Mount::bind(layers.stage, "stage", kWritableMount);
}

}  // namespace stockade::sandbox
