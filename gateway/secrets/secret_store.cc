#include "gateway/secrets/secret_store.h"

#include "base/digest.h"
#include "base/text.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

constexpr std::string_view kBasic = "basic ";

bool substitute(std::string& text, const std::string& placeholder, const std::string& secret) {
  const size_t at = text.find(placeholder);
  if (at != std::string::npos) text.replace(at, placeholder.size(), secret);
  return at != std::string::npos;
}

bool substitute_in_basic(std::string& value, const std::string& placeholder,
                         const std::string& secret) {
  if (lower_case(value.substr(0, kBasic.size())) != kBasic) return false;
  std::string pair = from_base64(trim(std::string_view(value).substr(kBasic.size()))).value_or("");
  if (!substitute(pair, placeholder, secret)) return false;
  value = "Basic " + base64(pair);
  return true;
}

// Adds the secret, and for each alignment the part of its base64 that does not depend on the bytes
// around it. A key as short as "ollama" is left out: it is a dummy, and would match ordinary text.
void add_forms(std::vector<std::string>& forms, const std::string& secret, size_t shortest) {
  constexpr size_t kShortestEncoded = 8;
  if (secret.size() < shortest) return;
  forms.push_back(secret);
  for (size_t lead = 0; lead < 3; ++lead) {
    const size_t first = (lead * 8 + 5) / 6;
    const size_t size = ((lead + secret.size()) * 8 / 6) - first;
    if (size >= kShortestEncoded)
      forms.push_back(base64(std::string(lead, ' ') + secret).substr(first, size));
  }
}

constexpr size_t kShortestCredential = 4;
constexpr size_t kShortestKey = 8;

}  // namespace

SecretStore::SecretStore(const Value& secrets, const policies::NetworkConfig& network_config)
    : network_config_(network_config) {
  for (const auto& [name, value] : secrets.members()) secrets_[name] = value.text();
}

std::string SecretStore::secret(const std::string& name) const {
  const auto found = secrets_.find(name);
  return found == secrets_.end() ? "" : found->second;
}

std::optional<Url> SecretStore::proxy() const {
  return secrets_.contains(policies::kProxySecret)
             ? std::optional(Url::parse(secret(policies::kProxySecret)))
             : std::nullopt;
}

bool SecretStore::attach_one(http::Head& request, const policies::Credential& credential) const {
  const std::string placeholder = network_config_.placeholder(credential);
  const std::string value = secret(credential.name);
  for (http::Header& header : request.headers) {
    if (header.is(credential.header) && (substitute(header.value, placeholder, value) ||
                                         substitute_in_basic(header.value, placeholder, value)))
      return true;
  }
  if (credential.send.empty() || request.has(credential.header)) return false;
  request.set(credential.header, credential.send == "bearer" ? "Bearer " + value
                                 : credential.send == "basic"
                                     ? "Basic " + base64(credential.user + ":" + value)
                                     : value);
  return true;
}

std::vector<std::string> SecretStore::attach(http::Head& request,
                                             const policies::Endpoint& endpoint,
                                             bool is_secure) const {
  std::vector<std::string> names;
  for (const policies::Credential& credential : network_config_.credentials) {
    if (!credential.is_bound_to(endpoint) || !attach_one(request, credential)) continue;
    if (!is_secure && endpoint.host != policies::kLocalhost)
      throw Refusal(format("the credential {} is not sent over plain HTTP", credential.name),
                    "use https");
    if (request.method == "TRACE") throw Refusal("TRACE would send the credential back");
    names.push_back(credential.name);
  }
  return names;
}

bool SecretStore::attach(http::Head& request, const policies::Provider& provider) const {
  for (const char* name : {"Authorization", "X-Api-Key", "Api-Key"}) request.remove(name);
  const std::string key = secret(provider.secret_name());
  if (key.empty()) return false;
  if (provider.api == policies::Api::kOpenAi) {
    request.set("Authorization", "Bearer " + key);
  } else {
    request.set("X-Api-Key", key);
  }
  return true;
}

std::vector<std::string> SecretStore::forms_sent_to(const policies::Endpoint& endpoint) const {
  std::vector<std::string> forms;
  for (const policies::Credential& credential : network_config_.credentials) {
    if (credential.is_bound_to(endpoint))
      add_forms(forms, secret(credential.name), kShortestCredential);
  }
  for (const policies::Provider& provider : network_config_.providers) {
    if (provider.endpoint() == endpoint)
      add_forms(forms, secret(provider.secret_name()), kShortestKey);
  }
  return forms;
}

std::vector<std::string> SecretStore::all() const {
  std::vector<std::string> forms;
  for (const auto& [name, value] : secrets_) {
    if (name != policies::kProxySecret) add_forms(forms, value, kShortestKey);
  }
  const std::string user = proxy().value_or(Url()).user_info;
  add_forms(forms, user.substr(user.find(':') + 1), kShortestKey);
  return forms;
}

}  // namespace stockade::gateway
