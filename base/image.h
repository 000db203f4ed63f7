#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"

namespace stockade {

// The user that a command runs as, inside the sandbox.
struct Account {
  uint32_t uid;
  uint32_t gid;
  std::string name;
  std::string home;
  std::vector<uint32_t> groups;  // Supplementary groups. Only an image's users have any.
};

// The default of process.user. In an image that names a user, it stands for that user.
inline constexpr const char* kOrdinaryUser = "user";
inline constexpr uint32_t kUsualFirstUser = 1000;  // The uid for kOrdinaryUser otherwise.

// The container image that is a task's root file system.
struct Image {
  static constexpr size_t kMostLayers = 128;
  // Relative to the state directory. A config is locked while its image is in use.
  static constexpr const char* kConfigs = "images/configs";

  std::string name;
  std::string digest;               // The digest of the image's config, which lists its layers.
  std::vector<std::string> layers;  // Ids in the layer store, the topmost first.
  std::vector<std::string> environment;  // NAME=VALUE entries from the config.
  std::string user;                      // The config's USER[:GROUP]. May be empty.
  std::string directory;  // Where commands start. If empty, they start in the workspace.
  std::string folder;     // If the workspace is a folder of the image, the host path of its copy.
  Account account;

  // Looks up `wanted`, which is USER[:GROUP] by name or number, in the image's /etc/passwd and
  // /etc/group. `read` returns the text of a file of the image. Throws if a name is unknown.
  // In a container, as under Docker, a number that has no entry gets the group 0 and the home "/".
  Account account_of(const std::string& wanted, const std::function<std::string(const char*)>& read,
                     bool is_container = false) const;

  // Convert from the stored form, and back. A null value means that the task has no image.
  static std::optional<Image> from(const Value& value);
  static Value to_value(const std::optional<Image>& image);
};

}  // namespace stockade
