#pragma once

#include <string>

#include "common/tree.h"
#include "supervisor/files/hidden.h"

// Directories that Stockade makes to stand for a granted one.
namespace stockade {

// A new directory with the mode and times of `model`.
Fd make_directory_like(int parent, const std::string& name, const struct stat& model, Owner owner);

// Fills an overlay layer with whiteouts for what is hidden in `source`. No rename or link in the
// overlay can uncover what they hide.
void fill_mask(int mask, int source, const HiddenPaths& hidden, Owner owner, bool privileged);

// Copies one regular file, without its setuid and setgid bits.
void copy_file(int source, int parent, const std::string& name, Owner owner);

// Copies the files, directories and links of `source` that are not hidden. It reads with the
// caller's rights, leaves out what they do not reach, and stays on one mount.
void copy_tree(int source, int destination, const HiddenPaths& hidden, Owner owner,
               const Caller& caller);

}  // namespace stockade
