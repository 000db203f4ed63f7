#include "store/layers/image_node.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/text.h"

namespace stockade::store {

ImageNode ImageNode::root_of(const std::string& state, const Layers& layers,
                             const FileAccess& access) {
  std::vector<Fd> parts = LayerStore(state, access).open(layers);
  if (!std::ranges::all_of(parts, [](const Fd& part) { return static_cast<bool>(part); }))
    throw Error("a layer of the image is missing", "import or pull the image again");
  return {std::move(parts), access};
}

std::optional<ImageNode> ImageNode::child(const std::string& name) const {
  std::vector<Fd> found;
  for (const Fd& directory : parts_) {
    Fd entry = access_->open_if_present(directory.get(), name, O_PATH | O_NOFOLLOW);
    if (!entry) continue;
    const mode_t mode = status_of(entry.get()).st_mode;
    // A whiteout, or a file beneath a directory, hides the lower layers.
    if (S_ISCHR(mode) || (!S_ISDIR(mode) && !found.empty())) break;
    found.push_back(std::move(entry));
    if (!S_ISDIR(mode) || access_->read_xattr(found.back().get(), kOpaqueMark)) break;
  }
  return found.empty() ? std::nullopt : std::optional(ImageNode(std::move(found), *access_));
}

std::optional<ImageNode> ImageNode::find(std::string_view path) const {
  std::optional<ImageNode> found;
  for (const std::string_view name : split(path, '/')) {
    const ImageNode& parent = found ? *found : *this;
    if (!S_ISDIR(parent.status_.st_mode) || name == "..") return std::nullopt;
    found = parent.child(std::string(name));
    if (!found) break;
  }
  return found;
}

std::set<std::string> ImageNode::names() const {
  std::set<std::string> all;
  for (const Fd& directory : parts_) {
    for (std::string& name : access_->list_directory(directory.get())) all.insert(std::move(name));
  }
  return all;
}

Fd ImageNode::open() const {
  if (!S_ISREG(status_.st_mode)) throw Error("it is not a regular file");
  return access_->open_at(AT_FDCWD, proc_path(fd()), O_RDONLY);
}

}  // namespace stockade::store
