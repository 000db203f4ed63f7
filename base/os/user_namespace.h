#pragma once

#include <string>

#include "base/os/tree.h"

namespace stockade {

// Maps one uid and one gid in a new user namespace, which is all that an ordinary user may map.
// `process` is the /proc directory of a process in that namespace.
void map_one_id(const std::string& process, Owner inside, Owner outside);

// Moves an ordinary user's process into a new user namespace, where its ids are unchanged. There
// the process may mount, and may open its own files whatever modes a task has given them. The
// process must have only one thread.
void unshare_user_namespace();

}  // namespace stockade
