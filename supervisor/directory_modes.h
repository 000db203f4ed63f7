#pragma once

#include <set>
#include <string>

#include "sandbox/filter.h"

namespace stockade::supervisor {

// While a host path is writable, the filter refuses every mode with a setgid bit, since it cannot
// see which file is meant. But `chmod g+w` and `cp -a` repeat the bit that a shared directory has.
//
// This makes such a call of the chmod family, `name`, in the task's place and with its rights. It
// does so only for a directory that has the bits already, or that is on one of `private_mounts`.
// The directory that is judged is the one that is changed, whatever the task does meanwhile. False
// if nothing was changed.
bool set_directory_mode(int listener, const sandbox::HeldCall& call, const std::string& name,
                        int root, const std::set<uint64_t>& private_mounts);

}  // namespace stockade::supervisor
