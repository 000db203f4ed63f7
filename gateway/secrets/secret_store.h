#pragma once

#include <map>
#include <string>
#include <vector>

#include "gateway/http/head_rules.h"
#include "gateway/secrets/scrubber.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// The secrets, and the only code that puts one into a request.
class Vault {
 public:
  Vault(const Value& secrets, const policies::Wiring& wiring);

  std::optional<Url> proxy() const;

  // Adds the credentials that are bound to `endpoint` and that the request calls for, each in its
  // own header, and returns their names. Throws a Refusal if that would be in the clear.
  std::vector<std::string> attach(Head& request, const policies::Endpoint& endpoint,
                                  bool is_secure) const;
  // Replaces whatever key the request has. False if the provider needs none.
  bool attach(Head& request, const policies::Provider& provider) const;

  // Only a host that is given a secret has its replies scrubbed: any other could learn one, a byte
  // at a time, from what is held back.
  std::vector<std::string> echoes_from(const policies::Endpoint& endpoint) const;
  std::vector<std::string> all() const;

 private:
  std::string secret(const std::string& name) const;
  bool attach_one(Head& request, const policies::Credential& credential) const;

  const policies::Wiring& wiring_;
  std::map<std::string, std::string> secrets_;
};

}  // namespace stockade::gateway
