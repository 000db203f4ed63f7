#pragma once

#include <sys/mount.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace stockade::sandbox {

// Attributes. Every mount is nosuid, unless it is an image or a volume with `sudo`, and nodev
// unless it is a device that was granted.
inline constexpr uint64_t kWritableMount = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
inline constexpr uint64_t kReadOnlyMount = kWritableMount | MOUNT_ATTR_RDONLY;
inline constexpr uint64_t kDeviceMount = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;

// Owns a mount by descriptor. Dropping one that was never attached destroys it.
class Mount {
 public:
  enum class Depth : uint8_t { kOne, kWithSubmounts };
  struct Option {
    std::string name;
    std::string value;  // Empty for a flag.
  };

  explicit Mount(Fd fd) : fd_(std::move(fd)) {}

  static Mount create(const char* type, const std::vector<Option>& options, uint64_t attributes);
  // A bind mount of `path`, or of `directory` itself if the path is empty. Mounts that the host
  // makes later do not reach it.
  static Mount bind(int directory, const std::string& path, uint64_t attributes,
                    Depth depth = Depth::kOne);

  int fd() const { return fd_.get(); }
  // Idmaps the mount. Returns false if its file system does not support that.
  bool try_idmap(int user_namespace) const;
  void allow_setuid() const;
  void make_read_only() const;  // This mount alone, not those beneath it.
  // Mounts on `path`, or on `directory` itself if the path is empty. Follows no final link.
  void attach(int directory, const std::string& path = {}) const;

 private:
  Fd fd_;
};

// A mount that is in this process's namespace for as long as the object lives.
class StagedMount {
 public:
  StagedMount(Mount mount, int directory, const std::string& path);
  StagedMount(StagedMount&&) = default;
  StagedMount& operator=(StagedMount&&) = delete;
  ~StagedMount();

  int fd() const { return mount_.fd(); }

 private:
  Mount mount_;
};

// Moves into a copy of the mount namespace, from which nothing propagates.
void enter_private_mounts();

// The newer mount calls take no option of more than 256 bytes, which is room for this many layers.
inline constexpr size_t kMostUnstagedLayers = 12;

// The directories of an overlay, as descriptors.
struct OverlayLayers {
  std::vector<int> lower;  // The topmost first. They must be in this mount namespace.
  int upper = -1;  // With no upper layer, the overlay is read-only and needs two lower layers.
  int work = -1;
  bool privileged = false;
  // A directory in which to mount the overlay first. More than kMostUnstagedLayers need one.
  int stage = -1;
};

// Returns an overlay that is not attached anywhere.
Mount make_overlay(const OverlayLayers& layers);

}  // namespace stockade::sandbox
