#pragma once

namespace stockade::gateway {

// Installs a seccomp filter under which the gateway can only move bytes between internet sockets.
// It can then open no file, start no program, and signal no process.
void confine_gateway();

}  // namespace stockade::gateway
