#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/http/message.h"
#include "base/value.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// Holds the task's secrets. This is the only code that puts a secret into a request.
class SecretStore {
 public:
  SecretStore(const Value& secrets, const policies::NetworkConfig& network_config);

  // Replaces those secrets. An old one is still scrubbed, since it may not have expired yet.
  void update(const Value& secrets);

  // The upstream proxy's URL, which may hold a password.
  std::optional<Url> proxy() const;

  // Adds each credential that is bound to `endpoint` and that the request calls for, and returns
  // their names. Throws a Refusal if a credential would leave the host without TLS. `is_git` has a
  // token sent as git would send a password, so that git in the task needs no credential helper.
  std::vector<std::string> attach(http::Head& request, const policies::Endpoint& endpoint,
                                  bool is_secure, bool is_git = false) const;
  // Replaces any key in the request with the provider's. Returns false if the provider has no key.
  bool attach(http::Head& request, const policies::Provider& provider) const;

  // Returns the texts to scrub from the replies of `endpoint`: the plain and base64 forms of the
  // secrets that it is given. Any other host could guess a secret, a byte at a time, from what the
  // scrubber holds back.
  std::vector<std::string> forms_sent_to(const policies::Endpoint& endpoint) const;
  // Returns those forms of every secret.
  std::vector<std::string> all() const;

 private:
  std::string secret(const std::string& name) const;
  bool attach_one(http::Head& request, const policies::Credential& credential, bool is_git) const;
  void check_own_token(const http::Head& request, const policies::Provider& provider) const;

  const policies::NetworkConfig& network_config_;
  std::map<std::string, std::string> secrets_;
  std::map<std::string, std::string> earlier_;  // What each had before its last update.
};

}  // namespace stockade::gateway
