#pragma once

namespace stockade::gateway {

// Leaves the gateway able to move bytes between internet sockets and to do nothing else: it can
// open no file, start no program, and signal no process.
void confine_gateway();

}  // namespace stockade::gateway
