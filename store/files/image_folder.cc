#include "store/files/image_folder.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/layers/image_layers.h"

namespace stockade::store {

std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner,
                              const std::function<void(int directory)>& fill) {
  if (!from_hex(digest)) throw Error(format("{} is not an image's digest", digest));
  const std::string place = "images/folders/" + digest;
  const std::string name = sha256_hex(format("{} {} {}", owner.uid, owner.gid, folder));
  const Fd copies = open_at(store.directory(place.c_str()).get(), ".", O_RDONLY);
  // Stored tasks know their workspace by its path, so a copy that format 1 made stays where it is.
  if (status_at(copies.get(), name))
    return real_path(format("{}/{}/{}", store.path(), place, name));
  const LayerStore layers(store.path());
  const std::string id = sha256_hex(digest + name);
  const std::string holder = image_holder(digest);
  if (!layers.try_hold(id, holder))
    store.lock_exclusively(copies.get(), "a copy of the image's folder", kImageWaitLimits);
  if (!layers.try_hold(id, holder)) {
    remove_tree(copies.get(), "new");
    const Fd draft = make_directory(copies.get(), "new", S_IRWXU);
    check(fchown(draft.get(), owner.uid, owner.gid), "own the image's folder");
    fill(draft.get());
    check(syncfs(copies.get()), "sync the image's folder");
    layers.adopt(copies.get(), "new", id, {holder});
  }
  return real_path(
      format("{}/{}/{}", store.path(), LayerStore::kDirectory, LayerStore::tree_path(id)));
}

std::optional<Layer> layer_of_image_folder(const std::string& path) {
  if (base_name(path) != LayerStore::kTree) return std::nullopt;
  return Layer{base_name(parent_path(path))};
}

}  // namespace stockade::store
