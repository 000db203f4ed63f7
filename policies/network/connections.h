#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/sockets.h"
#include "base/url.h"
#include "policies/network/prices.h"
#include "policies/network/target.h"
#include "policies/table.h"

// The credentials and model providers that the operator defines in config.toml, and that a policy
// can only name. Nothing here holds a secret.
namespace stockade::policies {

// A secret that the gateway adds to requests for certain hosts. The task sees only a placeholder.
struct Credential {
  std::string name;
  std::string from_env;  // The secret's source. Exactly one of these three is set.
  std::string from_file;
  std::string from_command;
  std::vector<std::string> hosts;
  std::string env;     // The variable that holds the placeholder in the task.
  std::string prefix;  // Begins the placeholder, for clients that check a token's form.
  std::string header = "Authorization";
  std::string send;  // "bearer", "basic" or "raw": how to add the header if a request lacks it.
  std::string user = "x-access-token";  // For "basic".

  static Credential from(const std::string& name, const Value& table, const Place& place);
  Value to_value() const;  // Leaves out where the secret comes from.
  // Returns whether the secret may be sent to the endpoint.
  bool is_bound_to(const Endpoint& endpoint) const;
};

// The kinds of request to a provider. A kFree request uses no tokens.
enum class Operation : uint8_t { kChat, kResponses, kMessages, kEmbeddings, kCompaction, kFree };

// A model API that the gateway calls for the task, with a key that the task never sees.
struct Provider {
  std::string name;
  Api api = Api::kOpenAi;
  Url base_url;
  std::string key_env;  // The host's variable that holds the key, unless `credential` is set.
  std::string credential;
  std::set<std::string> data_classes = {"public", "internal"};  // The data that may be sent here.
  bool screen = true;                                           // Look for secrets in each request.
  std::map<std::string, Price> models;

  // Returns the provider named "openai" or "anthropic", and nothing for any other name.
  static std::optional<Provider> built_in(const std::string& name);
  // Reads a table of [providers]. A table with a built-in name changes only the keys that it has.
  static Provider from(const std::string& name, const Value& table, const Place& place);
  Value to_value() const;

  Endpoint endpoint() const { return {normal_host(base_url.host).value(), base_url.port}; }
  std::string api_path() const;  // The path before "/messages" or "/responses".
  // Returns nothing for any other request, which must not be sent with the key.
  std::optional<Operation> operation_at(const std::string& method, const std::string& target) const;
  std::optional<Price> price_of(const std::string& model) const;
  std::string region() const;  // The tier that OpenAI's regional hosts bill at, or "".

  // Returns the name of the provider's key in the sealed file of secrets.
  std::string secret_name() const { return "provider " + name; }
  const char* key_variable() const {
    return api == Api::kOpenAi ? "OPENAI_API_KEY" : "ANTHROPIC_API_KEY";
  }
  const char* url_variable() const {
    return api == Api::kOpenAi ? "OPENAI_BASE_URL" : "ANTHROPIC_BASE_URL";
  }
  // Returns the address at which the task reaches the first provider of this API, in plain HTTP.
  SocketAddress listener_inside() const;
};

// The name of the upstream proxy's URL in the sealed file of secrets.
inline constexpr const char* kProxySecret = "upstream proxy";

// The part of config.toml that one task uses.
struct NetworkConfig {
  std::vector<Credential> credentials;
  std::vector<Provider> providers;
  std::string mark;         // Random. Each credential's placeholder ends with it.
  std::string added_roots;  // The certificates of ca_files, in PEM.
  std::string no_proxy;     // The hosts that are reached without the upstream proxy.

  static NetworkConfig from(const Value& value);  // A null value gives empty settings.
  Value to_value() const;

  // Returns the text that the task has in place of the credential's secret.
  std::string placeholder(const Credential& credential) const;
  // Returns the provider that the task reaches at this address, or nullptr.
  const Provider* behind(const SocketAddress& listener_inside) const;
  // Returns the task's environment variables: the providers' URLs, and the placeholders.
  std::map<std::string, std::string> variables() const;
};

}  // namespace stockade::policies
