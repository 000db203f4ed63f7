#pragma once

#include <string>
#include <vector>

namespace stockade::gateway {

// Returns the host's trusted root certificates as PEM, or "" if the host has no bundle.
std::string read_system_roots();
// Returns each certificate in PEM text as DER. Throws if one is damaged.
std::vector<std::string> certificates_in(const std::string& pem);
// Returns the certificates as a JKS file, with Java's default password.
std::string java_trust_store(const std::string& pem);

}  // namespace stockade::gateway
