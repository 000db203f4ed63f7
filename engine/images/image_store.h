#pragma once

#include <map>
#include "engine/context.h"
#include "engine/images/stack.h"
#include "policies/policy.h"
#include "store/store.h"

namespace stockade::engine {

// The images of a state directory. Digests here are without "sha256:".
class ImageStore {
 public:
  // Above every image: the places that the sandbox mounts on, and the network's files.
  static constexpr const char* kFrame = "frame";

  explicit ImageStore(const Context& context) : store_(context.store()) {}

  // With ":latest", if it has no tag. Throws if it is no name.
  static std::string full_name(const std::string& name);

  // A volume is the one thing in the state directory that a task can be given.
  static constexpr const char* kDraftVolume = "stockade-image-draft";

  const store::Store& store() const { return store_; }
  Fd hold() const;  // While images are added or removed.

  // By a name, a digest, or 12 or more digits of one.
  std::string find(const std::string& name) const;
  Value config(const std::string& digest) const;
  static std::vector<std::string> layers_in(const Value& config);  // The lowest first.
  std::map<std::string, std::string> digests_by_name() const;
  std::vector<std::string> digests() const;
  Stacked open(const std::vector<std::string>& layers) const;  // The topmost first.

  // Its layers must be there. Returns its digest.
  std::string add(const std::string& config, const std::string& name) const;
  void forget(const std::string& name) const;
  void drop_abandoned_draft() const;

 private:
  void make_frame() const;

  store::Store store_;
};

}  // namespace stockade::engine
