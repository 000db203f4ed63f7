#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "engine/run/credential_files.h"
#include "policies/policy.h"

namespace stockade::engine {

// More policy, as a document: what `files.programs` and `process.git_author` come to on this host,
// and the hiding of `secret_files`. It is no part of the digest, which is the same on every host.
Value found_on_host(const policies::Policy& policy, const Caller& caller,
                    const std::vector<std::string>& secret_files,
                    const CredentialFiles& credentials);

}  // namespace stockade::engine
