#pragma once

namespace stockade::sandbox {

// Forbids this process any file that is not beneath its root, and any change to its mounts. It is
// a second wall: it stops what a stray descriptor or a link in /proc could still lead to. False
// if the kernel has no Landlock.
bool restrict_files_to_root();

}  // namespace stockade::sandbox
