#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "store/layers/layer_store.h"
#include "store/layers/scan.h"

namespace stockade::store {

// Is told how many bytes have been copied, and of how many. It may throw, to stop the work.
using CopyProgress = std::function<void(uint64_t done, uint64_t total)>;

// A stack of layers that follows a changing tree: a project on the host, or a live task's upper
// layer. Each update() stores only what has changed since the last one. Whoever updates or saves a
// capture must keep others from doing so.
class Capture {
 public:
  // `beneath` are the layers that the source itself lies on. `user` is as in Layer.
  struct Settings {
    Marks marks;
    bool keeps_owners;  // False for an ordinary user, who can make files of no other owner.
    Layers beneath;
    Owner user{};
  };

  Capture(const LayerStore& store, Settings settings);  // Nothing has been captured yet.
  // Reads the file `name`. If that is missing or damaged, nothing has been captured.
  Capture(const LayerStore& store, Settings settings, int directory, const std::string& name);
  // Returns the layers that such a file lists, without reading its manifest.
  static Layers layers_in(int directory, const std::string& name);

  const Layers& layers() const { return layers_; }  // With those beneath the source.
  void replace_layers(Layers same_files) { layers_ = std::move(same_files); }
  Manifest take_manifest() && { return std::move(manifest_); }
  void forget();  // The next update copies everything.

  Scan scan(const Source& source) const;
  // Writes what `scan` found as a new layer, which `holder` holds. Returns the files that were
  // still changing after three tries. Throws, before it copies anything, if the layer cannot fit.
  std::vector<std::string> update(const Source& source, Scan scan, const std::string& holder,
                                  const CopyProgress& progress = {});
  void save(int directory, const std::string& name) const;

 private:
  const LayerStore& store_;
  Settings settings_;
  Layers layers_;
  Manifest manifest_;
  bool has_rebooted_ = false;  // Since the file was saved.
};

}  // namespace stockade::store
