#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/os/fd.h"
#include "engine/context.h"
#include "policies/config.h"
#include "policies/policy.h"
#include "protocol/service_jobs.h"

// A policy only names its credentials and providers. These functions look the names up in the
// operator's config.toml, and fetch the secrets.
namespace stockade::engine {

// Returns the error for a provider that is not defined, which suggests the closest name that is.
Error undefined_provider(const std::string& name, const policies::Config& config);

// Returns the credentials, providers and certificates that a task with this policy uses. Throws if
// one is not defined, or is not cleared for the policy's data class. It reads no secret.
policies::NetworkConfig resolve_connections(const Context& context, const policies::Policy& policy,
                                            const policies::Config& config);
// The same, with the context's config.toml.
policies::NetworkConfig resolve_connections(const Context& context, const policies::Policy& policy);

// Returns a credential of config.toml, or a built-in one. Throws if there is none of that name.
policies::Credential credential_named(const std::string& name, const policies::Config& config);
// Returns the certificates of network.ca_files, in PEM.
std::string added_roots(const Context& context, const policies::Config& config);
std::string proxy_url(const policies::Config& config);  // Returns "" if there is no upstream proxy.
std::string no_proxy_list();

// A token in the caller's own settings, such as a registry's, which the gateway is to send.
struct FoundCredential {
  policies::Credential credential;
  std::string secret;
};

// Lists the files and variables that resolve_connections() may read.
protocol::Sources sources_of_connections(const policies::Config& config);
// Lists those, and every source that Secrets may read for a caller of the service with `allowance`.
protocol::Sources sources_of_secrets(const policies::Config& config,
                                     const policies::Allowance& allowance);

// The keys and passwords of one task. Only its gateway may be given them.
struct Secrets {
  std::map<std::string, std::string> by_name;
  std::vector<std::string> files;  // The files that secrets came from, which the task must not see.
  std::map<std::string, std::string> tokens;  // As FilePolicy::tokens.

  // Reads the variable, file or command of each credential and provider.
  static Secrets fetch(const Context& context, const policies::NetworkConfig& network_config,
                       const policies::Config& config);
  // Adds the upstream proxy's URL, if there is one, since it may hold a password.
  void add_proxy(const policies::Config& config);
  // Throws if `text`, which the task or its record would get, holds a secret. `place` names the
  // text.
  void keep_out_of(std::string_view text, const std::string& place) const;
  // Returns a sealed memory file of the secrets, for the gateway.
  Fd sealed() const;
};

}  // namespace stockade::engine
