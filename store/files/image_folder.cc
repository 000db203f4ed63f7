#include "store/files/image_folder.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/os/links.h"
#include "base/os/tree.h"

namespace stockade::store {

std::string keep_image_folder(const Store& store, const std::string& digest,
                              const std::string& folder, const Caller& owner,
                              const std::function<void(int directory)>& fill) {
  if (!from_hex(digest)) throw Error(format("{} is not an image's digest", digest));
  const std::string place = "images/folders/" + digest;
  const std::string name = sha256_hex(format("{} {} {}", owner.uid, owner.gid, folder));
  const Fd copies = open_at(store.directory(place.c_str()).get(), ".", O_RDONLY);
  if (!status_at(copies.get(), name))
    store.lock_exclusively(copies.get(), "a copy of the image's folder", kImageWaitLimits);
  if (!status_at(copies.get(), name)) {
    remove_tree(copies.get(), "new");
    const Fd draft = make_directory(copies.get(), "new", S_IRWXU);
    check(fchown(draft.get(), owner.uid, owner.gid), "own the image's folder");
    fill(draft.get());
    check(syncfs(copies.get()), "sync the image's folder");
    check(renameat(copies.get(), "new", copies.get(), name.c_str()), "keep the image's folder");
  }
  return real_path(format("{}/{}/{}", store.path(), place, name));
}

}  // namespace stockade::store
