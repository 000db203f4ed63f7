#pragma once

#include <cstdint>
#include <string>

#include "sandbox/mount.h"

namespace stockade::sandbox {

// A new sparse file that holds an empty file system.
Fd make_ext4_image(int directory, const std::string& name, uint64_t size);

// Mounts it through a loop device, which goes when the mount does. Waits for any earlier mount of
// the image to go.
Mount mount_ext4_image(Fd image);

}  // namespace stockade::sandbox
