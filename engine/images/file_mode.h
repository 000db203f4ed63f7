#pragma once

#include <sys/types.h>

#include <string>

namespace stockade::engine {

// Returns `mode`, which has its file's type, as chmod would leave it. `change` is as "755" or
// "u+x,go=rX". Throws if it is malformed.
mode_t changed_mode(mode_t mode, const std::string& change);

}  // namespace stockade::engine
