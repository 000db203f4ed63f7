#include "gateway/secrets/secret_store.h"

#include <algorithm>
#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/refusal.h"
#include "policies/network/rule.h"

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

// ChatGPT's token is a JWT, and its API wants the account of that token named in a header too.
std::string account_in(const std::string& token) try {
  std::string claims(split(token, '.').at(1));
  std::ranges::replace(claims, '-', '+');
  std::ranges::replace(claims, '_', '/');
  claims.resize((claims.size() + 3) / 4 * 4, '=');
  return parse_json(from_base64(claims).value(),
                    "a token")["https://api.openai.com/auth"]["chatgpt_account_id"]
      .text();
} catch (const std::exception&) {
  throw Refusal("the login's token names no account", "stockade login codex");
}

bool is_for(const policies::Credential& credential, const http::Head& request) {
  if (credential.is_for_registry() && !is_among(request.method, "GET HEAD")) return false;
  if (credential.path.empty()) return true;
  const policies::RequestPath path(request.target);
  return !path.is_ambiguous() && path.surely_matches(credential.path + "/**");
}

constexpr size_t kShortestCredential = 4;
constexpr size_t kShortestKey = 8;

}  // namespace

SecretStore::SecretStore(const Value& secrets, const policies::NetworkConfig& network_config)
    : network_config_(network_config) {
  update(secrets);
}

void SecretStore::update(const Value& secrets) {
  for (const auto& [name, value] : secrets.members()) {
    if (secret(name) != value.text()) earlier_[name] = std::exchange(secrets_[name], value.text());
  }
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

bool SecretStore::attach_one(http::Head& request, const policies::Credential& credential,
                             bool is_git) const {
  const std::string placeholder = network_config_.placeholder(credential);
  const std::string value = secret(credential.name);
  for (http::Header& header : request.headers) {
    if (header.is(credential.header) && (substitute(header.value, placeholder, value) ||
                                         substitute_in_basic(header.value, placeholder, value)))
      return true;
  }
  const bool is_password =
      is_git && credential.send.empty() && lower_case(credential.header) == "authorization";
  if (!is_password && (credential.send.empty() || request.has(credential.header))) return false;
  request.set(credential.header, credential.send == "bearer" ? "Bearer " + value
                                 : is_password || credential.send == "basic"
                                     ? "Basic " + base64(credential.user + ":" + value)
                                     : value);
  return true;
}

std::vector<std::string> SecretStore::attach(http::Head& request,
                                             const policies::Endpoint& endpoint, bool is_secure,
                                             bool is_git) const {
  std::vector<std::string> names;
  for (const policies::Credential& credential : network_config_.credentials) {
    if (!credential.is_bound_to(endpoint) || !is_for(credential, request) ||
        !attach_one(request, credential, is_git && names.empty()))
      continue;
    if (!is_secure && endpoint.host != policies::kLocalhost)
      throw Refusal(format("the credential {} is not sent over plain HTTP", credential.name),
                    "use https");
    if (request.method == "TRACE") throw Refusal("TRACE would send the credential back");
    names.push_back(credential.name);
  }
  return names;
}

// With a token of its own choosing, a task could send its data to another's account.
void SecretStore::check_own_token(const http::Head& request,
                                  const policies::Provider& provider) const {
  const std::string name = provider.secret_name();
  const auto is_sent = [&](const std::string& token) {
    return !token.empty() && request["Authorization"] == "Bearer " + token;
  };
  if (secret(name).empty() || !(is_sent(secret(name)) || is_sent(earlier_.at(name))))
    throw Refusal("the request lacks the login's token", "stockade login claude", 401);
}

bool SecretStore::attach(http::Head& request, const policies::Provider& provider) const {
  if (provider.subscription == policies::Subscription::kClaude) {
    request.remove("X-Api-Key");
    check_own_token(request, provider);
    return true;
  }
  for (const char* name : {"Authorization", "X-Api-Key", "Api-Key"}) request.remove(name);
  const std::string key = secret(provider.secret_name());
  if (key.empty()) return false;
  if (provider.subscription == policies::Subscription::kChatGpt)
    request.set("ChatGPT-Account-ID", account_in(key));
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
  for (const auto* values : {&secrets_, &earlier_}) {
    for (const auto& [name, value] : *values) {
      if (name != policies::kProxySecret) add_forms(forms, value, kShortestKey);
    }
  }
  const std::string user = proxy().value_or(Url()).user_info;
  add_forms(forms, user.substr(user.find(':') + 1), kShortestKey);
  return forms;
}

}  // namespace stockade::gateway
