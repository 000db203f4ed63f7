#include "store/files/image_folder.h"

#include <unistd.h>
#include <array>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/layers/image_layers.h"
#include "store/layers/image_node.h"

namespace stockade::store {
namespace {

void copy_from_image(const ImageNode& from, int parent, const std::string& name,
                     const Caller& owner, int depth) {
  check_depth(depth, name);
  const struct stat& status = from.status();
  if (S_ISLNK(status.st_mode)) {
    check(symlinkat(read_link(from.fd(), "").c_str(), parent, name.c_str()), "copy {}", name);
  } else if (S_ISREG(status.st_mode)) {
    copy_bytes(from.open().get(), open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600).get());
  } else if (S_ISDIR(status.st_mode)) {
    const Fd made = depth == 0 ? duplicate(parent) : make_directory(parent, name, S_IRWXU);
    for (const std::string& inner : from.names()) {
      if (const std::optional<ImageNode> child = from.find(inner))
        copy_from_image(*child, made.get(), inner, owner, depth + 1);
    }
  } else {
    return;
  }
  const std::array<timespec, 2> times = {status.st_mtim, status.st_mtim};
  check(fchownat(parent, name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW), "own {}", name);
  if (!S_ISLNK(status.st_mode))
    check(fchmodat(parent, name.c_str(), status.st_mode & 0777, 0), "set the mode of {}", name);
  check(utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}", name);
}

}  // namespace

std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner) {
  if (!from_hex(digest)) throw Error(format("{} is not an image's digest", digest));
  const Layers image = hold_image_layers(store.path(), digest, "");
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
    const std::optional<ImageNode> top = ImageNode::root_of(store.path(), image).find(folder);
    if (!top || !S_ISDIR(top->status().st_mode))
      throw Error(
          format("files.workspace: the image has no folder {}, or a link is on the way", folder),
          "name one by its real path");
    remove_tree(copies.get(), "new");
    copy_from_image(*top, make_directory(copies.get(), "new", S_IRWXU).get(), ".", owner, 0);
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
