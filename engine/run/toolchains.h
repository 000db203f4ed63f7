#pragma once

#include "engine/run/host_environment.h"

namespace stockade::engine {

// Adds to `found` what the policy's caches and toolchains come to on this host. Call it with the
// caller's ids.
//  - A cache or an installation that a variable such as GOMODCACHE or CARGO_HOME has moved.
//  - The addresses of cargo's and npm's registries, without which they would not use their caches.
//  - The programs that links in a granted directory of the PATH lead to.
void add_toolchains(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                    const Caller& caller);

}  // namespace stockade::engine
