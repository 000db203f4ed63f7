#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "engine/git/git_settings.h"
#include "store/files/base_files.h"
#include "store/files/git_context.h"

namespace stockade::engine {

// The workspace and git's settings at one time, as Protection asks about them. Paths are absolute.
class WorkspaceState {
 public:
  virtual ~WorkspaceState() = default;

  // Returns the S_IFMT bits, or 0 if nothing is there. It follows each link but the last name's.
  virtual mode_t type_at(const std::string& path) const = 0;
  virtual std::string link_target(const std::string& path) const = 0;
  virtual std::vector<std::string> names_in(const std::string& directory) const = 0;
  // For the workspace, or an inner repository. Returns nothing if git is not to be asked.
  virtual std::optional<GitSettings> settings_at(const std::string& directory) const = 0;
};

// As the host has them now. `git` may be null.
class PresentState : public WorkspaceState {
 public:
  explicit PresentState(const HostGit* git) : git_(git) {}

  mode_t type_at(const std::string& path) const override;
  std::string link_target(const std::string& path) const override;
  std::vector<std::string> names_in(const std::string& directory) const override;
  std::optional<GitSettings> settings_at(const std::string& directory) const override;

 private:
  const HostGit* git_;
};

// As they were when a task began. Outside the base there is nothing. The arguments must outlive
// this object.
class StartingState : public WorkspaceState {
 public:
  StartingState(const store::Definition& definition, const store::BaseFiles& base,
                const store::GitContext& context)
      : definition_(definition), base_(base), context_(context) {}

  mode_t type_at(const std::string& path) const override;
  std::string link_target(const std::string& path) const override;
  std::vector<std::string> names_in(const std::string& directory) const override;
  std::optional<GitSettings> settings_at(const std::string& directory) const override;

 private:
  std::optional<store::Node> find(const std::string& path) const;

  const store::Definition& definition_;
  const store::BaseFiles& base_;
  const store::GitContext& context_;
};

}  // namespace stockade::engine
