#pragma once

#include "gateway/gateway.h"

namespace stockade::gateway {

// Plays the server on one of the task's connections. Nothing reaches the real one but requests that
// were read whole, authorised and written anew. `sending` is let go once the first has begun.
void inspect(Gateway& gateway, Route& route, Socket& task, Gateway::Sending sending);

}  // namespace stockade::gateway
