#pragma once

#include <string>
#include <vector>
#include "base/os/fd.h"

namespace stockade {

// The path without links; empty if the caller can reach no such thing.
std::string real_path(const std::string& path);

// A directory by what was its real path. A link put there since could lead anywhere, so is an
// error.
Fd open_real_directory(const std::string& path, int flags = O_PATH);

// Throws if `path` goes through a link in one of the `untrusted` directories, given by their real
// paths, and ends up outside that directory. Whoever wrote there could otherwise aim "--write out"
// at any of the caller's files.
void refuse_planted_link(const std::string& path, const std::vector<std::string>& untrusted);

}  // namespace stockade
