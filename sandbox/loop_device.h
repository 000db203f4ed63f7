#pragma once

#include <cstdint>
#include <string>

#include "sandbox/mount.h"

namespace stockade::sandbox {

// Makes a sparse file of `size` bytes that holds an empty ext4 file system.
Fd make_ext4_image(int directory, const std::string& name, uint64_t size);

// Mounts such an image through a loop device, which is released with the mount. First waits for any
// earlier mount of the image to go.
Mount mount_ext4_image(Fd image);

}  // namespace stockade::sandbox
