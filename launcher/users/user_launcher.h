#pragma once

#include "protocol/launcher.h"

namespace stockade::launcher {

// Hands each connection to the server of its user, if that user is admitted. It reads nothing from
// a connection. Returns on SIGTERM, SIGINT or SIGHUP.
void serve_users(protocol::launcher::Start settings);

}  // namespace stockade::launcher
