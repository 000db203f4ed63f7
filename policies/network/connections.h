#pragma once

#include <array>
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

// Begins the name of a registry's credential. No name in config.toml can have a space.
inline constexpr const char* kRegistryCredential = "registry ";

// How Stockade signs in to an OAuth server: with an authorization code and PKCE.
struct OAuth {
  std::string authorize_url;
  std::string token_url;
  std::string client_id;
  std::string scope;
  std::string redirect_url;  // If empty, any free port of the loopback.
};

// A secret that the gateway adds to requests for certain hosts. The task sees only a placeholder.
struct Credential {
  std::string name;
  std::string from_env;  // The secret's source. Exactly one of these five is set.
  std::string from_file;
  std::string from_command;
  std::optional<OAuth> oauth;
  bool is_claude_login = false;  // Only Claude Code may sign in, refresh, and send the token.
  std::vector<std::string> hosts;
  std::string env;     // The variable that holds the placeholder in the task.
  std::string prefix;  // Begins the placeholder, for clients that check a token's form.
  std::string header = "Authorization";
  std::string send;  // "bearer", "basic" or "raw": how to add the header if a request lacks it.
  std::string user = "x-access-token";  // For "basic".
  std::string path;  // If set, only requests at or beneath this path get the secret.

  // Returns the login of a built-in provider, and nothing for any other name.
  static std::optional<Credential> built_in(const std::string& name);
  static Credential from(const std::string& name, const Value& table, const Place& place);
  Value to_value() const;  // Leaves out where the secret comes from.
  bool is_login() const { return oauth || is_claude_login; }
  // A registry's token grants no host, and is sent only with a download.
  bool is_for_registry() const { return name.starts_with(kRegistryCredential); }
  // Returns whether the secret may be sent to the endpoint.
  bool is_bound_to(const Endpoint& endpoint) const;
};

// The kinds of request to a provider. A kFree request uses no tokens.
enum class Operation : uint8_t { kChat, kResponses, kMessages, kEmbeddings, kCompaction, kFree };

enum class Subscription : uint8_t { kNone, kChatGpt, kClaude };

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
  Subscription subscription = Subscription::kNone;  // Its calls have no price of their own.

  // Returns the provider of one of kBuiltInProviders, and nothing for any other name.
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

inline constexpr std::array kBuiltInProviders = {"openai", "anthropic", "chatgpt-subscription",
                                                 "claude-subscription"};

// The name of the upstream proxy's URL in the sealed file of secrets.
inline constexpr const char* kProxySecret = "upstream proxy";

// The part of config.toml that one task uses.
struct NetworkConfig {
  std::vector<Credential> credentials;
  std::vector<Provider> providers;
  std::string mark;                  // Random. Each credential's placeholder ends with it.
  std::string added_roots;           // The certificates of ca_files, in PEM.
  std::string no_proxy;              // The hosts that are reached without the upstream proxy.
  std::set<std::string> registries;  // Each is HOST:PORT.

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
