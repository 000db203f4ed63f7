#pragma once

#include <string>
#include <vector>

#include "base/os/fd.h"

// Resolves symbolic links on the host, and guards against links that a task may have made.
namespace stockade {

// Returns the absolute path with every link resolved, or "" if the path does not exist or cannot be
// reached.
std::string real_path(const std::string& path);

// Opens a directory by a path that real_path() returned earlier. Throws if a link has been put on
// the way since, because that link could lead anywhere.
Fd open_real_directory(const std::string& path, int flags = O_PATH);

// Throws if `path` goes through a link in one of the `untrusted` directories, given by their real
// paths, and ends up outside that directory. Whoever wrote there could otherwise aim "--write out"
// at any of the caller's files.
void refuse_planted_link(const std::string& path, const std::vector<std::string>& untrusted);

}  // namespace stockade
