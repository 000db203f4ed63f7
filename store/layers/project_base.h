#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/layers/capture.h"

namespace stockade::store {

// The latest frozen copy of one host directory, as one user reads it. It is kept in bases/ of the
// state directory, so that the next task there need store only what has changed since.
class ProjectBase {
 public:
  // `path` is the directory's real path. Under root the base keeps the host's owners.
  ProjectBase(const std::string& state, const std::string& path, const Caller& reader,
              bool privileged);

  struct Frozen {
    Layers layers;
    Manifest manifest;                   // The directory as it was copied.
    std::vector<std::string> unsettled;  // Files that kept changing while they were copied.
  };
  // Returns layers that show the directory as it is now, which `holder` then holds. While another
  // process is copying the directory, `progress` is told of 0 bytes out of 0.
  Frozen freeze(const Source& source, const std::string& holder,
                const CopyProgress& progress = {}) const;

  // Squashes a deep base, and syncs a large one. A start leaves that work for later. Returns the
  // size of the base's newest layer. Does nothing, and returns 0, if the base has not changed since
  // it was last tidied or another process is updating it.
  uint64_t tidy() const;

 private:
  Frozen update(const Source& source, const std::string& holder, const CopyProgress& progress,
                HiddenPaths& retained) const;
  std::string place() const;
  Fd open_directory() const;
  Capture load(int directory) const;
  void save(int directory, const Capture& capture, const Layers& before) const;

  std::string state_;
  std::string path_;
  std::string name_;  // Its directory in bases/, and its name as a holder of layers.
  bool privileged_;
  LayerStore layers_;
};

// Returns layers that show the same files as `base`, less the `hidden` ones, some of which have
// `substitutes` as in Source. `holder` holds the one new layer, if there is one.
Layers hide_in_base(const LayerStore& store, Layers base, const HiddenPaths& hidden,
                    const std::map<std::string, std::string>& substitutes, bool privileged,
                    const std::string& holder);

}  // namespace stockade::store
