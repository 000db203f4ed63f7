#include "supervisor/files/volumes.h"

#include <unistd.h>

#include <algorithm>

#include "base/container.h"
#include "base/os/links.h"
#include "store/image_changes.h"
#include "store/layers/entry_copier.h"
#include "store/layers/layer_store.h"

namespace stockade::supervisor {
namespace {

// Returns the volume of that name which an admitted user has stored rootless, if there is one.
Fd open_rootless_volume(const protocol::RunRequest& request, const std::string& name) try {
  if (request.home.own.empty()) return {};
  const AsCaller as_caller(request.caller);
  return open_real_directory(format("{}/volumes/{}", request.home.own, name), O_RDONLY);
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return {};
}

// The copy takes the volume's name only once it is whole, and only if no other task was quicker.
void make_volume_from_image(int volumes, const std::string& name, const store::View& image,
                            const std::string& target) {
  const std::string draft = format("{}.new-{}", name, getpid());
  remove_tree(volumes, draft);
  const Fd copy = make_directory(volumes, draft, S_IRWXU);
  check(fchmod(copy.get(), 0755), "set the mode of the volume {}", name);
  if (const std::optional<store::Node> folder = image.find(target);
      folder && folder->is_directory()) {
    store::EntryCopier copier(copy.get(), store::EntryCopier::Attributes::kWithoutMarks);
    if (getuid() != 0) copier.owners = store::OwnerMap::own();
    copier.copy_contents(image, *folder, copy.get(), "");
  }
  if (renameat2(volumes, draft.c_str(), volumes, name.c_str(), RENAME_NOREPLACE) == 0) return;
  if (errno != EEXIST) throw Error::from_errno(errno, "make the volume " + name);
  remove_tree(volumes, draft);
}

}  // namespace

// An ordinary volume belongs to the caller on disk, so that tasks with different ids can share it.
Fd add_volume(Grants& grants, const policies::PathGrant& volume, const store::Store& store,
              const protocol::RunRequest& request, const store::Layers& image) {
  const Caller& caller = request.caller;
  const std::string target = grants.home_links.resolve(request.inside().expand(volume.inside));
  if (target == "/" || std::ranges::count(grants.list, target, &Grant::target) > 0) {
    throw Error(format("{}: something else is at {}", kVolumesKey, target),
                "give the volume another place");
  }
  const Fd volumes = store.directory("volumes");
  const std::string& name = volume.path;
  const bool is_draft = name == store::kImageDraftVolume;
  const bool is_containers = request.image && name.starts_with(kContainerVolumePrefix);
  const bool exists = status_at(volumes.get(), name).has_value();
  Fd fd = exists || is_draft || is_containers ? Fd() : open_rootless_volume(request, name);
  const Owners owners = fd                          ? Owners::kHost
                        : is_draft || is_containers ? Owners::kImage
                                                    : Owners::kTasks;
  if (is_containers && !exists) {
    const store::View view({}, store::LayerStore(store.path()).open(image), store::Marks::kUser);
    make_volume_from_image(volumes.get(), name, view, target);
  }
  if (!fd && mkdirat(volumes.get(), name.c_str(), 0755) == 0 && owners == Owners::kTasks)
    check(fchownat(volumes.get(), name.c_str(), caller.uid, caller.gid, 0), "own the volume {}",
          name);
  if (!fd) fd = open_beneath(volumes.get(), name, (is_draft ? O_RDONLY : O_PATH) | O_DIRECTORY);
  if (is_draft) lock(fd.get(), LOCK_SH);
  grants.list.push_back({Exposure::kWrite, kVolumesKey, "the volume " + name, target,
                         duplicate(fd.get()), status_of(fd.get()), target, owners});
  return fd;
}

}  // namespace stockade::supervisor
