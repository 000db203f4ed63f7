#pragma once

#include <string>

#include "base/os/tree.h"

namespace stockade {

// Writes the id maps of an ordinary user's namespace. `process` is its directory in /proc.
void map_one_id(const std::string& process, Owner inside, Owner outside);

// Moves an ordinary user's process into a user namespace where its ids are unchanged. There it
// may mount, and may open its own files whatever modes a task has given them.
void take_charge_of_own_files();

}  // namespace stockade
