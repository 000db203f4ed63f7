#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "store/layers/image_layers.h"
#include "store/layers/image_node.h"
#include "store/store.h"

namespace stockade::engine {

// The images of a state directory: their names and their configurations. Their unpacked layers are
// in the layer store. An image's digest is the SHA-256 of its configuration. Digests here lack
// "sha256:".
class ImageStore {
 public:
  explicit ImageStore(const Context& context) : store_(context.store()) {}

  // Adds ":latest" to a name that has no tag. Throws if `name` is not a valid name.
  static std::string full_name(const std::string& name);
  // Returns a configuration with more layers on top.
  static Value with_layers(Value config, const std::vector<std::string>& digests);

  const store::Store& store() const { return store_; }
  // Keeps other commands from adding or removing images until the result is closed.
  Fd hold() const;

  // Takes a name, a digest, or 12 or more digits of a digest, and returns the digest. Throws
  // kNotFound unless exactly one image matches.
  std::string find(const std::string& name) const;
  Value config(const std::string& digest) const;
  std::map<std::string, std::string> digests_by_name() const;
  std::vector<std::string> digests() const;  // Of every image, named or not.
  store::LayerStore layers() const;
  store::ImageNode open(const std::vector<std::string>& ids) const;  // The topmost comes first.

  void give_name(const std::string& digest, const std::string& name) const;
  void forget(const std::string& name) const;  // Removes only the name.
  // Removes what an interrupted import left. Does nothing while an import is running.
  void drop_abandoned_draft() const;

 private:
  const FileAccess& access() const { return store_.access(); }

  store::Store store_;
};

}  // namespace stockade::engine
