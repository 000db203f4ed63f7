#pragma once

#include <sys/stat.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "store/layers/layer_store.h"

namespace stockade::store {

// A file, link or directory of an image, read from its layers without mounting them. Layers combine
// as in overlayfs, with whiteouts and opaque directories. No link is ever followed.
class ImageNode {
 public:
  static constexpr const char* kOpaqueMark = "user.overlay.opaque";

  // `parts` holds a directory's counterpart in each layer, the topmost first, or else one file.
  ImageNode(std::vector<Fd> parts, const FileAccess& access)
      : parts_(std::move(parts)), status_(status_of(fd())), access_(&access) {}

  // Returns the root directory that the layers make together. The topmost comes first.
  static ImageNode root_of(const std::string& state, const Layers& layers,
                           const FileAccess& access = FileAccess::direct());

  int fd() const { return parts_.at(0).get(); }
  const struct stat& status() const { return status_; }
  // Returns nothing if `path` is missing or deleted, or leads through a link or "..".
  std::optional<ImageNode> find(std::string_view path) const;
  // A directory's names. They include deleted files, which find() does not return.
  std::set<std::string> names() const;
  Fd open() const;  // For reading. Throws unless this is a regular file.

 private:
  std::optional<ImageNode> child(const std::string& name) const;

  std::vector<Fd> parts_;
  struct stat status_;
  const FileAccess* access_;
};

}  // namespace stockade::store
