#pragma once

#include <string>
#include <vector>

namespace stockade::gateway {

// The host's trusted roots, as PEM; empty if it has none.
std::string read_system_roots();
// The certificates in PEM text, as DER.
std::vector<std::string> certificates_in(const std::string& pem);
// The same as a JKS file, with Java's usual password.
std::string java_trust_store(const std::string& pem);

}  // namespace stockade::gateway
