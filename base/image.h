#pragma once

#include <functional>
#include <optional>
#include "base/value.h"

namespace stockade {

// Who a command is, inside.
struct Account {
  uint32_t uid;
  uint32_t gid;
  std::string name;
  std::string home;
  std::vector<uint32_t> groups;  // Supplementary. Only a user of an image has any.
};

// What process.user means by default: the image's own user, if it names one.
inline constexpr const char* kOrdinaryUser = "user";
inline constexpr uint32_t kUsualFirstUser = 1000;

// The image that a task has for its root.
struct Image {
  static constexpr size_t kMostLayers = 128;
  // In the state directory.
  static constexpr const char* kLayers = "images/layers";
  static constexpr const char* kConfigs = "images/configs";  // Each is locked while it is in use.

  std::string name;
  std::string digest;               // Of its configuration, which has its layers' digests.
  std::vector<std::string> layers;  // Within kLayers, the topmost first.
  std::vector<std::string> environment;
  std::string user;       // As its configuration has it.
  std::string directory;  // Where commands start; empty for the workspace.
  std::string folder;     // On the host, a copy of the folder that is the workspace; or empty.
  Account account;

  // `wanted` is USER[:GROUP], by name or number. `read` gives the text of a file, by its path.
  Account account_of(const std::string& wanted,
                     const std::function<std::string(const char*)>& read) const;

  static std::optional<Image> from(const Value& value);
  static Value to_value(const std::optional<Image>& image);
};

}  // namespace stockade
