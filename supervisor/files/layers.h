#pragma once

#include <string>

#include "base/os/tree.h"
#include "supervisor/files/hidden.h"

// Directories that Stockade makes to stand for a granted one.
namespace stockade::supervisor {

// A new directory with the mode and times of `model`.
Fd make_directory_like(int parent, const std::string& name, const struct stat& model, Owner owner);

// Two overlay layers that hide paths of the one below them, so that no rename or link uncovers
// them. A directory above a whiteout is empty, with no need for an xattr that tmpfs may lack.
struct Masks {
  Fd emptied;
  Fd whiteouts;
};

void fill_masks(const Masks& masks, int source, const HiddenPaths& hidden, Owner owner,
                const Caller& caller);
// Shows a file with this text at a hidden path of a copy, or of Masks::whiteouts.
void put_substitute(int tree, const std::string& path, const std::string& text, Owner owner);

// Copies one regular file, without its setuid and setgid bits.
void copy_file(int source, int parent, const std::string& name, Owner owner);

// Copies the files, directories and links of `source` that are not hidden. It reads with the
// caller's rights, leaves out what they do not reach, and stays on one mount.
void copy_tree(int source, int destination, const HiddenPaths& hidden, Owner owner,
               const Caller& caller);

}  // namespace stockade::supervisor
