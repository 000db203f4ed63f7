#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/sockets.h"
#include "base/url.h"
#include "policies/network/prices.h"
#include "policies/network/target.h"
#include "policies/table.h"

// What the operator defines and a policy can only name. Nothing here holds a secret.
namespace stockade::policies {

struct Credential {
  std::string name;
  std::string from_env;  // Exactly one of these three.
  std::string from_file;
  std::string from_command;
  std::vector<std::string> hosts;
  std::string env;
  std::string prefix;
  std::string header = "Authorization";
  std::string send;  // "bearer", "basic" or "raw": how to add it to a request without the header.
  std::string user = "x-access-token";  // For "basic".

  static Credential from(const std::string& name, const Value& table, const Place& place);
  Value to_value() const;  // Its source is only marked.
  bool is_bound_to(const Endpoint& endpoint) const;
};

enum class Operation : uint8_t { kChat, kResponses, kMessages, kEmbeddings, kCompaction, kFree };

struct Provider {
  std::string name;
  Api api = Api::kOpenAi;
  Url base_url;
  std::string key_env;
  std::string credential;
  std::set<std::string> data_classes = {"public", "internal"};
  bool screen = true;
  std::map<std::string, Price> models;

  // "openai" or "anthropic"; otherwise empty.
  static std::optional<Provider> built_in(const std::string& name);
  // A table of a built-in's name changes only what it lists.
  static Provider from(const std::string& name, const Value& table, const Place& place);
  Value to_value() const;

  Endpoint endpoint() const { return {normal_host(base_url.host).value(), base_url.port}; }
  std::string api_path() const;  // What comes before "/messages" or "/responses".
  // Empty for anything else that it offers: the key is not for that.
  std::optional<Operation> operation_at(const std::string& method, const std::string& target) const;
  std::optional<Price> price_of(const std::string& model) const;

  std::string secret_name() const { return "provider " + name; }
  const char* key_variable() const {
    return api == Api::kOpenAi ? "OPENAI_API_KEY" : "ANTHROPIC_API_KEY";
  }
  const char* url_variable() const {
    return api == Api::kOpenAi ? "OPENAI_BASE_URL" : "ANTHROPIC_BASE_URL";
  }
  // Where the task finds the first provider of this API, in plain HTTP.
  SocketAddress door() const;
};

// In the sealed file, beside those of credentials and providers.
inline constexpr const char* kProxySecret = "upstream proxy";

// The part of config.toml that one task uses.
struct Wiring {
  std::vector<Credential> credentials;
  std::vector<Provider> providers;
  std::string mark;         // Random. Each credential's placeholder ends with it.
  std::string added_roots;  // The certificates of ca_files.
  std::string no_proxy;

  static Wiring from(const Value& value);  // Null is an empty one.
  Value to_value() const;

  std::string placeholder(const Credential& credential) const;
  const Provider* behind(const SocketAddress& door) const;
  std::map<std::string, std::string> variables() const;  // For the task.
};

}  // namespace stockade::policies
