#pragma once

namespace stockade::sandbox {

// Uses Landlock to forbid this process any file that is not beneath its root, and any change to its
// mounts. This backs up the mount namespace, against a leaked descriptor or a link in /proc.
// Returns false if the kernel has no Landlock.
bool restrict_files_to_root();

}  // namespace stockade::sandbox
