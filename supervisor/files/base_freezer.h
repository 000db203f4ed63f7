#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/layers/project_base.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Is told which directory is being copied, and how far the copy is. It may throw, to stop the
// start.
using FreezeProgress = std::function<void(const std::string& path, uint64_t done, uint64_t total)>;

// Gives each directory that a task is to have a copy of a frozen base: the host's directory as it
// is at the start, less what is hidden.
class BaseFreezer {
 public:
  struct Settings {
    std::string state;   // The state directory.
    std::string holder;  // The task's id.
    Caller reader;
    bool privileged;
    FreezeProgress progress;
  };

  // Make it before the patterns of `policy` are matched against the host.
  BaseFreezer(Settings settings, const policies::FilePolicy& policy, const Grants& grants);

  // Returns the layers of a new base for the grant. `hidden` is relative to the grant. It gains the
  // paths that match a pattern, and that the host has made since the patterns were matched.
  store::Layers freeze(const Grant& grant, HiddenPaths& hidden,
                       const std::map<std::string, std::string>& substitutes);
  // Returns the base of an earlier run, less what only this run hides.
  store::Layers inherit(const store::Layers& base, const HiddenPaths& hidden,
                        const std::map<std::string, std::string>& substitutes) const;

  const std::vector<store::ProjectBase>& bases() const { return bases_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Settings settings_;
  const Grants& grants_;
  std::vector<std::string> patterns_;  // Those that hide paths, made absolute.
  int64_t began_;
  std::vector<store::ProjectBase> bases_;
  std::vector<std::string> warnings_;
};

}  // namespace stockade::supervisor
