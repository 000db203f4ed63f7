#pragma once

#include "gateway/gateway.h"

namespace stockade::gateway {

// Acts as the server on one of the task's connections, in TLS if the task starts it. The real
// server gets only requests that were parsed, authorised and written anew. `sending` is released
// once the first request has begun.
void inspect(Gateway& gateway, Route& route, Socket& task, Gateway::SendingToken sending);

}  // namespace stockade::gateway
