#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "store/layers/image_layers.h"
#include "store/layers/image_node.h"
#include "store/layers/view.h"
#include "store/store.h"

namespace stockade::engine {

// This machine's architecture, as images name it.
#ifdef __aarch64__
inline constexpr const char* kArchitecture = "arm64";
#else
inline constexpr const char* kArchitecture = "amd64";
#endif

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

  // Whether a configuration is that of a build's step, and so only a cache.
  static bool is_step(const Value& config);
  // Returns the tasks that built the image.
  static std::vector<std::string> tasks_of_build(const Value& config);

  const store::Store& store() const { return store_; }
  // Keeps other commands from adding or removing images until the result is closed.
  Fd hold() const;

  // Takes a name, a digest, or 12 or more digits of a digest, and returns the digest. Throws
  // kNotFound unless exactly one image matches.
  std::string find(const std::string& name) const;
  std::optional<std::string> digest_named(const std::string& name) const;  // By its exact name.
  Value config(const std::string& digest) const;
  std::map<std::string, std::string> digests_by_name() const;
  std::vector<std::string> digests() const;  // Of every image, named or not.
  store::LayerStore layers() const;
  // The layers of a configuration, the topmost first. Neither has the frame.
  std::vector<std::string> layer_ids(const Value& config) const;
  store::View view(const Value& config) const;
  store::ImageNode open(const std::vector<std::string>& ids) const;  // The topmost comes first.

  void give_name(const std::string& digest, const std::string& name) const;
  // An alias finds an image, but is no name of it. It is a manifest's digest, or a build step's
  // key.
  void give_alias(const std::string& digest, const std::string& alias) const;
  std::optional<std::string> find_alias(const std::string& alias) const;
  void forget_stale_aliases() const;
  // Keeps find() from taking HOST/library/NAME for NAME, where it was not the caller who chose
  // HOST.
  void keep_to_its_whole_name(const std::string& digest, const std::string& name) const {
    give_alias(digest, "whole " + name);
  }
  void forget(const std::string& name) const;  // Removes only the name.
  // Removes what an interrupted import left. Does nothing while an import is running.
  void drop_abandoned_draft() const;

 private:
  const FileAccess& access() const { return store_.access(); }

  store::Store store_;
};

}  // namespace stockade::engine
