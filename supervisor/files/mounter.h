#pragma once

#include <map>
#include <vector>

#include "base/image.h"
#include "sandbox/identity.h"
#include "sandbox/mount.h"
#include "store/files/root.h"
#include "supervisor/files/grants.h"
#include "supervisor/files/hidden.h"

namespace stockade::supervisor {

// Makes the mount that gives a task a grant: an overlay where the kernel can, else a real copy.
// What it needs on disk goes among the task's layers.
class Mounter {
 public:
  Mounter(int layers, const sandbox::Identity& identity, const Caller& caller,
          std::map<std::string, std::string> substitutes)
      : directory_(layers),
        identity_(identity),
        caller_(caller),
        substitutes_(std::move(substitutes)) {}

  struct Mounted {
    sandbox::Mount mount;
    bool is_real_copy = false;
    std::string layer;  // The name of the layer, for a directory that is copied.
    // The real copy was made for this run, and not inherited.
    bool is_new = false;
  };

  // `hidden` is relative to the grant. In a write grant nothing is hidden: the caller must cover
  // those paths.
  Mounted mount(const Grant& grant, const HiddenPaths& hidden);
  // The same for a directory that is not writable on the host, if that takes no real copy.
  std::optional<Mounted> try_overlay(const Grant& grant, const HiddenPaths& hidden);
  // A new socket to stand for a granted one, and its listener.
  std::pair<sandbox::Mount, Fd> socket(const Grant& grant, int type);
  // The text to show for those of `hidden` that have a substitute, by their relative paths. An
  // overlay has them already, as files that the task can replace.
  std::map<std::string, std::string> substitutes_for(const Grant& grant,
                                                     const HiddenPaths& hidden) const;
  // Returns a writable overlay of the image. `layers` is the store's directory of image layers.
  sandbox::Mount image(const Image& image, int layers);
  bool is_privileged() const { return identity_.first_leased_id.has_value(); }

 private:
  std::string new_name(std::string_view role) {
    return format("{}{}{}", store::kTransientPrefix, role, next_number_++);
  }
  // A layer that the task writes has the same name in each run, and is used again if it is there.
  std::string layer_name(std::string_view role, const Grant& grant);

  // Where masks, lower layers and device nodes are put, out of the task's sight.
  int staging();
  // Idmaps `mount`, so that the caller's files on it are the task's. Returns false if that cannot
  // be done.
  bool give_to_task(const sandbox::Mount& mount, const Grant& grant);
  sandbox::Mount writable(const Grant& grant);
  sandbox::Mount device(const Grant& grant);
  Mounted file(const Grant& grant);
  std::optional<sandbox::Mount> overlay(const Grant& grant, const HiddenPaths& hidden);
  int lower_layer(const Grant& grant);
  int stage(sandbox::Mount mount);
  Mounted real_copy(const Grant& grant, const HiddenPaths& hidden);

  int directory_;
  sandbox::Identity identity_;
  const Caller& caller_;
  std::map<std::string, std::string> substitutes_;
  int next_number_ = 0;
  std::map<std::tuple<uid_t, gid_t, sandbox::Others>, Fd> mappings_;
  std::optional<sandbox::StagedMount> staging_;
  std::vector<sandbox::Mount> lower_layers_;
};

}  // namespace stockade::supervisor
