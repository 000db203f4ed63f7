#pragma once

#include <string>

#include "base/os/caller.h"
#include "protocol/control.h"

// What the kernel says of the process at the other end of a connection to the launcher.
namespace stockade::launcher {

Caller ids_of_peer(int connection);
// Sets what a child of that process would inherit. Throws if the process has gone.
void read_limits_of_peer(int connection, protocol::AdmittedUser& user);

// Moves this process into the peer's network and mount namespaces, so that a task reaches only what
// the peer could. `root` and `mounts` are the peer's root directory and mount namespace. Returns
// whether this process has moved. Throws kForbidden for a namespace that an ordinary user made, as
// each task's are, and for a peer whose root is not the launcher's. `state` must be in sight there.
bool join_namespaces_of_peer(int connection, int root, int mounts, const std::string& state);

}  // namespace stockade::launcher
