#include "engine/run/connections.h"

#include <unistd.h>

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/logins/login.h"

namespace stockade::engine {
namespace {

constexpr size_t kLongestSecret = 16 << 10;
constexpr const char* kSudoHint = "sudo drops a variable unless given --preserve-env=NAME";
constexpr size_t kLargestCaFile = 1 << 20;
constexpr std::array kProxyVariables = {"https_proxy", "HTTPS_PROXY", "http_proxy",
                                        "HTTP_PROXY",  "all_proxy",   "ALL_PROXY"};
constexpr std::array kNoProxyVariables = {"no_proxy", "NO_PROXY"};

std::string first_variable(std::span<const char* const> names) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return {};
}

template <typename Entry>
Error undefined(const char* kind, const std::string& name, const policies::Config& config,
                const std::map<std::string, Entry>& defined, std::vector<std::string> names = {}) {
  names.reserve(names.size() + defined.size());
  for (const auto& [known, entry] : defined) names.push_back(known);
  const std::optional<std::string> meant = closest(name, names);
  return Error(
      format("there is no {} named {} in {}", kind, name, config.path),
      meant ? format("did you mean {}?", *meant) : format("define [{}s.{}] there", kind, name));
}

// Unless config.toml sets the URL, a variable such as OPENAI_BASE_URL does, as for any client. The
// key in the caller's environment is meant for that URL.
policies::Provider provider_named(const std::string& name, const policies::Config& config) {
  std::optional<policies::Provider> provider = config.providers.contains(name)
                                                   ? config.providers.at(name)
                                                   : policies::Provider::built_in(name);
  if (!provider) throw undefined_provider(name, config);
  const std::string url = environment_variable(provider->url_variable());
  if (!config.providers_with_urls.contains(name) && !url.empty() &&
      provider->subscription == policies::Subscription::kNone)
    provider->base_url =
        policies::Provider::from(name, Object{{"base_url", url}}, {"", provider->url_variable()})
            .base_url;
  return *provider;
}

std::set<std::string> providers_in_use(const policies::Policy& policy,
                                       const policies::Config& config) {
  std::set<std::string> names = policy.providers;
  std::vector<std::string> unset;
  for (const std::string& name : policy.providers_if_present) {
    const std::string variable = provider_named(name, config).key_env;
    if (variable.empty() || !environment_variable(variable.c_str()).empty()) names.insert(name);
    unset.push_back(variable);
  }
  if (names.empty() && !unset.empty())
    throw Error(format("no provider has a key: {} is not set", join(unset, " or ")),
                format("set it, or use --provider; {}", kSudoHint));
  return names;
}

void check_provider(const policies::Provider& provider, const policies::Policy& policy,
                    const policies::Config& config) {
  if (!provider.data_classes.contains(policy.data_class)) {
    throw Error(format("the provider {} is not cleared for the data class {}", provider.name,
                       policy.data_class),
                format("add it to providers.{}.data_classes in {}", provider.name, config.path));
  }
  if (provider.credential == "claude-subscription" &&
      provider.subscription != policies::Subscription::kClaude)
    throw Error(ErrorKind::kForbidden,
                "only Claude Code may send the token of a Claude subscription", "use an API key");
  if (!provider.credential.empty() &&
      !credential_named(provider.credential, config).is_bound_to(provider.endpoint())) {
    throw Error(format("the credential {} is not bound to {}", provider.credential,
                       provider.endpoint().text()),
                "add that to its hosts");
  }
  const auto mapped = policy.network.hosts.find(provider.endpoint().host);
  const bool has_key = !provider.key_env.empty() || !provider.credential.empty();
  if (has_key && !provider.base_url.is_secure && mapped != policy.network.hosts.end() &&
      !is_loopback(mapped->second)) {
    throw Error(
        format("network.hosts would send the key of {} elsewhere, in plain HTTP", provider.name),
        "write the address in its base_url instead");
  }
}

std::string path_in(const policies::Config& config, const std::string& path) {
  return Caller{.home = environment_variable("HOME"), .directory = parent_path(config.path)}.expand(
      path);
}

// Returns only the file's certificates. It may hold a private key too, and the task gets this text.
std::string read_roots(const policies::Config& config, const std::string& file,
                       const FileAccess& access) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  const std::string text = read_named(access.open_setting(path_in(config, file)).get(),
                                      path_in(config, file), kLargestCaFile);
  std::string roots;
  for (size_t begin = 0; (begin = text.find(kBegin, begin)) != std::string::npos; ++begin)
    roots += format("{}{}\n", text.substr(begin, text.find("-----", begin + kBegin.size()) - begin),
                    kEnd);
  if (roots.empty()) throw Error(format("{} holds no certificate", file), "give it as PEM");
  return roots;
}

// A secret is sent in an HTTP header, where a line break would begin another header.
std::string checked_secret(std::string_view text, const std::string& source) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = trim(text);
  if (text.empty())
    throw Error(format("{} is empty or not set", source), format("set it; {}", kSudoHint));
  if (text.size() > kLongestSecret ||
      std::ranges::any_of(text, [](unsigned char c) { return std::iscntrl(c); }))
    throw Error(format("{} is not one line of at most 16KiB", source),
                "keep only the secret in it, as UTF-8");
  return std::string(text);
}

std::string fetch_credential(const policies::Credential& credential, const policies::Config& config,
                             const Context& context, Secrets& secrets) {
  if (credential.is_login()) {
    const Token token = Login(context, credential).fresh_token();
    if (credential.is_claude_login) secrets.tokens[kClaudeTokenFile] = token.file;
    return checked_secret(token.access, "the token of " + credential.name);
  }
  try {
    if (!credential.from_env.empty())
      return checked_secret(environment_variable(credential.from_env.c_str()), credential.from_env);
    if (!credential.from_command.empty()) {
      return checked_secret(
          context.broker->run_for_secret(credential.from_command, parent_path(config.path),
                                         context.service_user.value_or(context.caller)),
          "its output");
    }
    const std::string path = path_in(config, credential.from_file);
    const Fd file = context.broker->open_setting(path);
    secrets.files.push_back(read_link(AT_FDCWD, proc_path(file.get())));
    return checked_secret(read_named(file.get(), path, 2 * kLongestSecret), path);
  } catch (const Error& error) {
    const Error placed = error.at("the credential " + credential.name);
    throw error.cure().empty() ? placed.with_cure("correct it in " + config.path) : placed;
  }
}

}  // namespace

std::string proxy_url(const policies::Config& config) {
  std::string url = config.upstream_proxy.value_or(first_variable(kProxyVariables));
  if (url.empty()) return url;
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  try {
    if (!Url::parse(url).is_secure) return url;
  } catch (const Error&) {
    url.clear();
  }
  throw Error("the upstream proxy is not http://[USER:PASSWORD@]HOST:PORT",
              format("set network.upstream_proxy in {}; \"\" means none", config.path));
}

std::string no_proxy_list() {
  return first_variable(kNoProxyVariables);
}

policies::Credential credential_named(const std::string& name, const policies::Config& config) {
  if (config.credentials.contains(name)) return config.credentials.at(name);
  if (auto built_in = policies::Credential::built_in(name)) return std::move(*built_in);
  throw undefined("credential", name, config, config.credentials);
}

std::string added_roots(const Context& context, const policies::Config& config) try {
  std::string roots;
  for (const std::string& file : config.ca_files)
    roots += read_roots(config, file, *context.broker);
  return roots;
} catch (const Error& error) {
  throw error.at(config.path + ": network.ca_files").with_cure("name PEM files of at most 1MiB");
}

Error undefined_provider(const std::string& name, const policies::Config& config) {
  return undefined("provider", name, config, config.providers, {"openai", "anthropic"});
}

policies::NetworkConfig resolve_connections(const Context& context,
                                            const policies::Policy& policy) {
  return resolve_connections(context, policy,
                             policies::Config::load(context.home.config, *context.broker));
}

policies::NetworkConfig resolve_connections(const Context& context, const policies::Policy& policy,
                                            const policies::Config& config) {
  if (!policy.has_network()) return {};
  policies::NetworkConfig network_config{.mark = hex(random_bytes(16)),
                                         .no_proxy = no_proxy_list()};
  for (const std::string& name : policy.credentials) {
    const policies::Credential& credential =
        network_config.credentials.emplace_back(credential_named(name, config));
    if (credential.env.empty() && credential.send.empty())
      throw Error(format("the credential {} would never be sent", name),
                  "give it env, for a placeholder, or send, in " + config.path);
  }
  for (const std::string& name : providers_in_use(policy, config))
    check_provider(network_config.providers.emplace_back(provider_named(name, config)), policy,
                   config);
  // The first provider of each API gets that API's usual variables, so the operator's own come
  // first.
  std::ranges::stable_partition(network_config.providers, [](const policies::Provider& provider) {
    return !policies::Provider::built_in(provider.name);
  });
  network_config.added_roots = added_roots(context, config);
  return network_config;
}

protocol::Sources sources_of_connections(const policies::Config& config) {
  protocol::Sources sources{{config.path}, {kNoProxyVariables.begin(), kNoProxyVariables.end()}};
  sources.variables.emplace_back("HOME");
  for (const char* name : {"openai", "anthropic"})
    sources.variables.emplace_back(policies::Provider::built_in(name)->url_variable());
  for (const std::string& file : config.ca_files) sources.files.push_back(path_in(config, file));
  return sources;
}

protocol::Sources sources_of_secrets(const policies::Config& config,
                                     const policies::Allowance& allowance) {
  protocol::Sources sources = sources_of_connections(config);
  std::ranges::copy(kProxyVariables, std::back_inserter(sources.variables));
  std::set<std::string> credentials = allowance.credentials;
  for (const std::string& name : allowance.providers) {
    if (!config.providers.contains(name) && !policies::Provider::built_in(name)) continue;
    const policies::Provider provider = provider_named(name, config);
    credentials.insert(provider.credential);
    if (provider.credential.empty() && !provider.key_env.empty())
      sources.variables.push_back(provider.key_env);
  }
  for (const auto& [name, credential] : config.credentials) {
    if (!credentials.contains(name)) continue;
    if (!credential.from_env.empty()) sources.variables.push_back(credential.from_env);
    if (!credential.from_file.empty())
      sources.files.push_back(path_in(config, credential.from_file));
    if (!credential.from_command.empty()) sources.commands.push_back(credential.from_command);
  }
  return sources;
}

Secrets Secrets::fetch(const Context& context, const policies::NetworkConfig& network_config,
                       const policies::Config& config) {
  Secrets secrets;
  for (const policies::Credential& credential : network_config.credentials)
    secrets.by_name[credential.name] = fetch_credential(credential, config, context, secrets);
  for (const policies::Provider& provider : network_config.providers) {
    if (!provider.credential.empty()) {
      secrets.by_name[provider.secret_name()] =
          fetch_credential(credential_named(provider.credential, config), config, context, secrets);
    } else if (!provider.key_env.empty()) {
      secrets.by_name[provider.secret_name()] =
          checked_secret(environment_variable(provider.key_env.c_str()),
                         format("{}, the key of {},", provider.key_env, provider.name));
    }
  }
  return secrets;
}

void Secrets::add_proxy(const policies::Config& config) {
  if (const std::string url = proxy_url(config); !url.empty())
    by_name[policies::kProxySecret] = url;
}

void Secrets::keep_out_of(std::string_view text, const std::string& place) const {
  constexpr size_t kShortest = 8;
  for (const auto& [name, value] : by_name) {
    const std::string user = name == policies::kProxySecret ? Url::parse(value).user_info : "";
    const std::string secret =
        name == policies::kProxySecret ? user.substr(user.find(':') + 1) : value;
    const auto holds = [&](const std::string& form) {
      return form.size() >= kShortest && text.find(form) != std::string_view::npos;
    };
    if (!holds(secret) && (user.empty() || !holds(value.substr(value.find("//") + 2)))) continue;
    throw Error(
        format("{} holds the secret of {}, which the task must not have", place, name),
        "leave it out, or have the task's own shell expand the variable, to its placeholder");
  }
}

Fd Secrets::sealed() const {
  Value table = Object{};
  for (const auto& [name, value] : by_name) table.add(name, value);
  return sealed_file("secrets", to_byte_json(table));
}

}  // namespace stockade::engine
