#include "policies/network/connections.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/inside.h"
#include "base/text.h"
#include "policies/network/rule.h"

namespace stockade::policies {
namespace {

// A field of letters, digits and `marks`.
Field word_field(std::string key, std::string& text, std::string_view marks) {
  return {std::move(key), [&text, marks](const Value& value) {
            text = value.text();
            const auto is_allowed = [&](char c) {
              return std::isalnum(static_cast<unsigned char>(c)) ||
                     marks.find(c) != std::string_view::npos;
            };
            if (!std::ranges::all_of(text, is_allowed))
              throw Error("it has a character that is not allowed",
                          format("use letters, digits and {}", marks));
          }};
}

std::string one_of(const Value& value, std::string_view words) {
  if (is_among(value.text(), words)) return value.text();
  throw Error(format("\"{}\" is not a choice here", value.text()),
              format("write one of: {}", join(split(words, ' '), ", ")));
}

Url parse_base_url(const Value& value) {
  Url url = Url::parse(value.text());
  if (!url.user_info.empty() || !normal_host(url.host) || url.target.find('?') != std::string::npos)
    throw Error("a base URL has a host, and no password or query", "give the key with key_env");
  while (url.target.ends_with('/')) url.target.pop_back();
  return url;
}

Field url_field(std::string key, std::string& text) {
  return {std::move(key), [&text](const Value& value) {
            const Url url = Url::parse(text = value.text());
            if (!url.is_secure && normal_host(url.host) != kLocalhost)
              throw Error("a login needs TLS", "write https://");
          }};
}

OAuth read_oauth(const Value& table, const Place& place) {
  OAuth made;
  read_table(table, place,
             {url_field("authorize_url", made.authorize_url),
              url_field("token_url", made.token_url), text_field("client_id", made.client_id),
              text_field("scope", made.scope), url_field("redirect_url", made.redirect_url)});
  if (made.authorize_url.empty() || made.token_url.empty() || made.client_id.empty())
    throw Error("a login needs authorize_url, token_url and client_id", "add them")
        .at(place.of(table));
  if (!made.redirect_url.empty() && Url::parse(made.redirect_url).is_secure)
    throw Error("redirect_url must be on this host", "write http://127.0.0.1:PORT/PATH")
        .at(place.of(table));
  return made;
}

}  // namespace

std::optional<Credential> Credential::built_in(const std::string& name) {
  if (name == "claude-subscription")
    return Credential{.name = name, .is_claude_login = true, .hosts = {"api.anthropic.com"}};
  if (name != "chatgpt-subscription") return std::nullopt;
  return Credential{
      .name = name,
      .oauth = OAuth{"https://auth.openai.com/oauth/authorize?id_token_add_organizations=true"
                     "&codex_cli_simplified_flow=true",
                     "https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann",
                     "openid profile email offline_access", "http://127.0.0.1:1455/auth/callback"},
      .hosts = {"chatgpt.com"}};
}

Credential Credential::from(const std::string& name, const Value& table, const Place& place) {
  Credential made{name};
  const auto read_hosts = [&](const Value& hosts) {
    made.hosts = hosts.texts();
    for (const std::string& host : made.hosts) {
      const Target target = Target::parse(host);
      if (target.name == "*" || (target.name.empty() && target.range.text().ends_with("/0")))
        throw Error("a secret cannot be bound to every host", "name its hosts");
    }
  };
  read_table(table, place,
             {word_field("from_env", made.from_env, "_"),
              text_field("from_file", made.from_file),
              text_field("from_command", made.from_command),
              {"oauth", [&](const Value& v) { made.oauth = read_oauth(v, place / "oauth"); }, true},
              {"hosts", read_hosts},
              text_field("path", made.path),
              word_field("env", made.env, "_"),
              word_field("prefix", made.prefix, "-_."),
              word_field("header", made.header, "-_"),
              {"send", [&](const Value& v) { made.send = one_of(v, "bearer basic raw"); }},
              word_field("user", made.user, "-_.@")});
  if (made.from_env.empty() + made.from_file.empty() + made.from_command.empty() + !made.oauth != 3)
    throw Error("a credential has one source",
                "give one of from_env, from_file, from_command and oauth")
        .at(place.of(table));
  if (made.hosts.empty())
    throw Error("it is bound to no host", "add hosts = [\"NAME\"]").at(place.of(table));
  if (!made.path.empty() && !made.path.starts_with('/'))
    throw Error("its path is not absolute", "begin it with /").at(place.of(table));
  if (made.env.empty()) made.env = made.from_env;
  return made;
}

Value Credential::to_value() const {
  Value table = Object{{"from_file", "-"}, {"hosts", Value::list(hosts)},
                       {"env", env},       {"prefix", prefix},
                       {"header", header}, {"user", user}};
  if (!send.empty()) table.add("send", send);
  if (!path.empty()) table.add("path", path);
  return table;
}

// Binding a port makes the gateway inspect it. For port 22, that would break git over SSH to the
// same host.
bool Credential::is_bound_to(const Endpoint& endpoint) const {
  constexpr uint16_t kSsh = 22;
  return std::ranges::any_of(hosts, [&](const std::string& host) {
    const Target target = Target::parse(host);
    return target.covers(endpoint) && !(endpoint.port == kSsh && target.has_every_port());
  });
}

std::optional<Provider> Provider::built_in(const std::string& name) {
  if (name == "openai")
    return Provider{name, Api::kOpenAi, {true, "", "api.openai.com", 443, "/v1"}, "OPENAI_API_KEY"};
  if (name == "anthropic")
    return Provider{
        name, Api::kAnthropic, {true, "", "api.anthropic.com", 443}, "ANTHROPIC_API_KEY"};
  if (name == "chatgpt-subscription")
    return Provider{.name = name,
                    .base_url = {true, "", "chatgpt.com", 443, "/backend-api/codex"},
                    .credential = name,
                    .subscription = Subscription::kChatGpt};
  if (name == "claude-subscription")
    return Provider{.name = name,
                    .api = Api::kAnthropic,
                    .base_url = {true, "", "api.anthropic.com", 443},
                    .credential = name,
                    .subscription = Subscription::kClaude};
  return std::nullopt;
}

Provider Provider::from(const std::string& name, const Value& table, const Place& place) {
  Provider made = built_in(name).value_or(Provider{name});
  const auto read_models = [&](const Value& models) {
    for (const auto& [model, price] : members_at(models, place / "models"))
      made.models[model] = Price::from(price, place / "models" / model);
  };
  read_table(table, place,
             {{"api",
               [&](const Value& v) {
                 made.api =
                     one_of(v, "openai anthropic") == "openai" ? Api::kOpenAi : Api::kAnthropic;
               }},
              {"base_url", [&](const Value& v) { made.base_url = parse_base_url(v); }},
              word_field("key_env", made.key_env, "_"),
              text_field("credential", made.credential),
              {"data_classes",
               [&](const Value& v) {
                 const std::vector<std::string> classes = v.texts();
                 made.data_classes = {classes.begin(), classes.end()};
               }},
              {"screen", [&](const Value& v) { made.screen = v.flag(); }},
              {"models", read_models, true}});
  if (!built_in(name) && (!table.find("api") || !table.find("base_url")))
    throw Error("a provider needs api and base_url", "add both").at(place.of(table));
  if (table.find("key_env") && table.find("credential"))
    throw Error("a provider has one key", "give key_env or credential").at(place.of(table));
  if (!made.credential.empty()) made.key_env.clear();
  return made;
}

Value Provider::to_value() const {
  Value prices = Object{};
  for (const auto& [model, price] : models) prices.add(model, price.to_value());
  return Object{{"api", api == Api::kOpenAi ? "openai" : "anthropic"},
                {"base_url", base_url.text()},
                {"data_classes", Value::list(data_classes)},
                {"screen", screen},
                {"models", std::move(prices)}};
}

// Anthropic's clients add the version themselves, so its base URLs are written both ways.
std::string Provider::api_path() const {
  return api == Api::kOpenAi || base_url.target.ends_with("/v1") ? base_url.target
                                                                 : base_url.target + "/v1";
}

std::optional<Operation> Provider::operation_at(const std::string& method,
                                                const std::string& target) const {
  const std::string base = api_path();
  const std::string path =
      target.starts_with(base) ? target.substr(base.size(), target.find('?') - base.size()) : "";
  if (method == "GET" && path.starts_with("/models") &&
      RequestPath(path).surely_matches("/models/**") && !RequestPath(path).is_ambiguous())
    return Operation::kFree;
  if (method == "POST" && api == Api::kOpenAi) {
    if (path == "/chat/completions") return Operation::kChat;
    if (path == "/responses") return Operation::kResponses;
    if (path == "/responses/compact") return Operation::kCompaction;
    if (path == "/responses/input_tokens") return Operation::kFree;
    if (path == "/embeddings") return Operation::kEmbeddings;
  } else if (method == "POST") {
    if (path == "/messages") return Operation::kMessages;
    if (path == "/messages/count_tokens") return Operation::kFree;
  }
  return std::nullopt;
}

std::optional<Price> Provider::price_of(const std::string& model) const {
  for (const std::string& key : {model, without_date(model)}) {
    if (const auto found = models.find(key); found != models.end()) return found->second;
  }
  if (subscription != Subscription::kNone) {
    const Price listed = listed_price(api, model).value_or(Price());
    return Price{.web_search = 0,
                 .max_output = listed.max_output,
                 .max_input = listed.max_input,
                 .tiers = listed.tiers};
  }
  const bool is_listed = built_in(name) || !region().empty() ||
                         is_among(base_url.host, "api.openai.com api.anthropic.com");
  return is_listed ? listed_price(api, model) : std::nullopt;
}

std::string Provider::region() const {
  const std::string& host = base_url.host;
  return is_among(host, "us.api.openai.com eu.api.openai.com") ? host.substr(0, 2) : "";
}

SocketAddress Provider::listener_inside() const {
  return api == Api::kOpenAi ? inside::kOpenAiListener : inside::kAnthropicListener;
}

NetworkConfig NetworkConfig::from(const Value& value) {
  if (value.is_null()) return {};
  NetworkConfig network_config{
      {}, {}, value["mark"].text(), value["added_roots"].text(), value["no_proxy"].text()};
  if (const Value* registries = value.find("registries")) {
    for (const std::string& target : registries->texts()) network_config.registries.insert(target);
  }
  for (const auto& [name, table] : value["credentials"].members())
    network_config.credentials.push_back(Credential::from(name, table, {"", name}));
  for (const auto& [name, table] : value["providers"].members())
    network_config.providers.push_back(Provider::from(name, table, {"", name}));
  return network_config;
}

Value NetworkConfig::to_value() const {
  Value named_credentials = Object{};
  Value named_providers = Object{};
  for (const Credential& credential : credentials)
    named_credentials.add(credential.name, credential.to_value());
  for (const Provider& provider : providers)
    named_providers.add(provider.name, provider.to_value());
  return Object{{"credentials", std::move(named_credentials)},
                {"providers", std::move(named_providers)},
                {"mark", mark},
                {"added_roots", added_roots},
                {"no_proxy", no_proxy},
                {"registries", Value::list(registries)}};
}

std::string NetworkConfig::placeholder(const Credential& credential) const {
  return credential.prefix + "stockade" + sha256_hex(credential.name).substr(0, 8) + mark;
}

const Provider* NetworkConfig::behind(const SocketAddress& listener_inside) const {
  const auto found = std::ranges::find(providers, listener_inside, &Provider::listener_inside);
  return found == providers.end() ? nullptr : &*found;
}

std::map<std::string, std::string> NetworkConfig::variables() const {
  std::map<std::string, std::string> made;
  for (const Provider& provider : providers) {
    const bool is_openai = provider.api == Api::kOpenAi;
    made[provider.url_variable()] =
        format("http://{}{}", provider.listener_inside().address.text(), is_openai ? "/v1" : "");
    if (provider.subscription == Subscription::kClaude) continue;
    made[provider.key_variable()] =
        is_openai ? "sk-stockade-placeholder" : "sk-ant-stockade-placeholder";
  }
  for (const Credential& credential : credentials) {
    if (!credential.env.empty()) made[credential.env] = placeholder(credential);
  }
  return made;
}

}  // namespace stockade::policies
