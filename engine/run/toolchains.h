#pragma once

#include <array>

#include "engine/run/host_environment.h"

namespace stockade::engine {

inline constexpr const char* kNpmSettingsInside = "/run/stockade/npmrc";
inline constexpr auto kGlobalNpmSettings =
    std::to_array<const char*>({"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"});

// Returns a settings file's text. A hidden file counts as empty, and so does a file that a task may
// have written, which must not choose the next task's grants. Call it with the caller's ids.
std::string trusted_settings_at(const std::string& path, const policies::Policy& policy,
                                const Caller& caller);

// Adds to `found` what the policy's caches and toolchains come to on this host. Call it with the
// caller's ids.
//  - A cache or an installation that a variable such as GOMODCACHE or CARGO_HOME has moved.
//  - The addresses of cargo's and npm's registries, without which they would not use their caches.
//  - The programs that links in a granted directory of the PATH lead to.
void add_toolchains(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                    const Caller& caller);

}  // namespace stockade::engine
