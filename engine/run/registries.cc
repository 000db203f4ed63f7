#include "engine/run/registries.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/public_config.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/agents/tokens.h"
#include "engine/run/registry_defaults.h"
#include "engine/run/toolchains.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

std::vector<std::string> words_in(std::string text, std::string_view separators = " \t\r\n") {
  std::ranges::replace_if(
      text, [&](char c) { return separators.find(c) != std::string_view::npos; }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  return {words.begin(), words.end()};
}

// These change what an install writes or runs.
constexpr const char* kNpmPreferences =
    "before engine-strict fund ignore-scripts install-strategy legacy-peer-deps lockfile-version "
    "min-release-age package-lock save-exact save-prefix strict-peer-deps";
constexpr const char* kDigestsOfCargosIndex = "-6f17d22bba15001f -1949cf8c6b5b557f";

// Reads "KEY = VALUE" lines into `settings`, whatever their sections. An indented line with no key
// continues a value, as in pip.conf.
void read_ini(const std::string& text, Variables& settings) {
  static const RE2 assignment(R"(\s*([^#;\s=][^\s=]*?)\s*(?:=|:\s)\s*["']?(.*?)["']?\s*)",
                              RE2::Latin1);
  std::string key;
  for (const std::string_view line : split(text, '\n')) {
    std::string value;
    if (!key.empty() && std::isspace(static_cast<unsigned char>(line[0])) &&
        trim(line).starts_with("http")) {
      settings[key] += format(" {}", trim(line));
    } else if (RE2::FullMatch(std::string(line), assignment, &key, &value)) {
      settings[key] = value;
    }
  }
}

// A forge's token opens its whole API, of which the task is to have only the packages.
std::string scope_of(const Url& url) {
  static const RE2 on_forge(R"(^(.*/api/v4/.*?packages/[^/]+|.*/api/packages/[^/]+/[^/]+))");
  std::string scope;
  RE2::PartialMatch(url.target, on_forge, &scope);
  return scope;
}

class RegistryFinder {
 public:
  RegistryFinder(const Context& context, const policies::Policy& policy)
      : context_(context), caller_(context.caller), policy_(policy) {}

  Registries run() {
    add_npm();
    add_python();
    add_go();
    try {
      add_cargo();
    } catch (const Error& error) {
      found_.warnings.push_back(format("cargo's registries are left out: {}", error.what()));
    }
    return std::move(found_);
  }

 private:
  std::string place(const char* variable, const std::string& usual) const {
    const std::string moved = environment_variable(variable);
    return moved.starts_with('/') ? moved : caller_.expand(usual);
  }
  std::string text_at(const std::string& path) const {
    const AsCaller as_caller(caller_);
    const std::string text = trusted_settings_at(path, policy_, caller_);
    return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
  }

  policies::Credential& add_token(const Url& url, std::string path, std::string secret,
                                  const char* send) {
    while (path.ends_with('/')) path.pop_back();
    const std::string host = host_and_port(url.host, std::to_string(url.port));
    return found_.credentials
        .emplace_back(
            FoundCredential{{.name = format("{}{} #{}", policies::kRegistryCredential,
                                            url.authority(), found_.credentials.size() + 1),
                             .hosts = {host},
                             .send = send,
                             .path = std::move(path)},
                            std::move(secret)})
        .credential;
  }

  // `pair` is USER:PASSWORD, or a token alone.
  void add_login(const Url& url, const std::string& path, const std::string& pair) {
    if (!pair.empty())
      add_token(url, path,
                "Basic " + base64(pair.find(':') == std::string::npos ? pair + ":" : pair), "raw");
  }

  // Returns the USER:PASSWORD that ~/.netrc has for a host, or "".
  std::string netrc_login_for(const std::string& host) const {
    const std::vector<std::string> words = words_in(text_at(place("NETRC", "~/.netrc")));
    Variables entry;
    for (size_t at = 0; at + 1 < words.size(); ++at) {
      const bool begins = is_among(words[at], "machine default");
      if (begins && entry["machine"] == host) break;
      if (begins) entry.clear();
      if (!is_among(words[at], "machine login password")) continue;
      entry[words[at]] = words[at + 1];
      ++at;
    }
    return entry["machine"] == host && !entry["password"].empty()
               ? entry["login"] + ":" + entry["password"]
               : "";
  }

  // Returns the address without its password, or "" if it cannot be used.
  std::string add(std::string address, bool reads_netrc = false) {
    if (!address.starts_with("http")) return {};
    // Package managers take a password that has a plain @.
    static const RE2 inner_at("^(https?://[^/@]*)@([^/]*@)");
    while (RE2::Replace(&address, inner_at, R"(\1%40\2)")) {
    }
    try {
      const Url url = Url::parse(address);
      if (url.target.find('?') != std::string::npos || has_random_word(url.target))
        throw Error(format("the address at {} may have a token in its path", url.host));
      found_.hosts.insert(
          policies::Target::parse(host_and_port(url.host, std::to_string(url.port))).text());
      add_login(url, scope_of(url),
                url.user_info.empty() && reads_netrc ? netrc_login_for(url.host) : url.user_info);
      return url.text();
    } catch (const Error& error) {
      found_.warnings.push_back(format("a package registry is left out: {}", error.what()));
      return {};
    }
  }

  void add_defaults(const std::string& tool) {
    for (const std::string& address : default_registries_of(tool, context_, policy_)) add(address);
  }

  void add_npm_token(const std::string& key, const std::string& value, Variables& settings) {
    const std::string place = key.substr(0, key.rfind(':'));
    const std::string name = key.substr(place.size() + 1);
    if (value.empty() || !is_among(name, "_authToken _auth _password")) return;
    for (const char* scheme : {"https:", "http:"}) {
      const Url url = Url::parse(scheme + place);
      if (!found_.hosts.contains(host_and_port(url.host, std::to_string(url.port)))) continue;
      if (name == "_authToken") {
        add_token(url, url.target, value, "bearer");
      } else {
        const std::string pair =
            name == "_auth" ? from_base64(value).value_or("")
                            : settings[place + ":username"] + ":" + from_base64(value).value_or("");
        add_login(url, url.target, pair);
      }
      return;
    }
  }

  // An audit is a POST, which would only be refused.
  void add_npm() {
    Variables settings;
    for (const char* path : kGlobalNpmSettings) read_ini(text_at(path), settings);
    read_ini(text_at(place("NPM_CONFIG_USERCONFIG", "~/.npmrc")), settings);
    for (const char* variable : {"NPM_CONFIG_REGISTRY", "npm_config_registry"}) {
      if (std::string value = environment_variable(variable); !value.empty())
        settings["registry"] = value;
    }
    if (!settings.contains("registry")) add_defaults("npm");
    std::string text = "audit=false\nupdate-notifier=false\n";
    for (const auto& [key, value] : settings) {
      if (is_among(key, kNpmPreferences)) text += format("{}={}\n", key, value);
      if (key != "registry" && !(key.starts_with('@') && key.ends_with(":registry"))) continue;
      if (const std::string address = add(with_callers_variables(value)); !address.empty())
        text += format("{}={}\n", key, address);
    }
    for (const auto& [key, value] : Variables(settings)) {
      try {
        if (key.starts_with("//") && key.find(':') != std::string::npos)
          add_npm_token(key, with_callers_variables(value), settings);
      } catch (const Error&) {
        continue;  // The key names no host, so npm would never use it either.
      }
    }
    found_.files[kNpmSettingsInside] = text;
    found_.variables["NPM_CONFIG_GLOBALCONFIG"] = kNpmSettingsInside;
  }

  void add_indexes(const std::string& addresses, std::initializer_list<const char*> variables) {
    std::vector<std::string> kept;
    for (const std::string& address : words_in(addresses)) kept.push_back(add(address, true));
    std::erase(kept, "");
    for (const char* variable : variables) {
      if (!kept.empty()) found_.variables[variable] = join(kept, " ");
    }
  }

  void add_python() {
    Variables settings;
    const std::string config = place("XDG_CONFIG_HOME", "~/.config");
    for (const std::string& path :
         {std::string("/etc/xdg/pip/pip.conf"), std::string("/etc/pip.conf"),
          caller_.expand("~/.pip/pip.conf"), config + "/pip/pip.conf",
          place("PIP_CONFIG_FILE", "/dev/null")})
      read_ini(text_at(path), settings);
    const auto setting = [&](const char* variable, std::string key) {
      if (std::string value = environment_variable(variable); !value.empty()) return value;
      if (settings.contains(key)) return settings[key];
      std::ranges::replace(key, '-', '_');
      return settings[key];
    };
    const std::string index = setting("PIP_INDEX_URL", "index-url");
    add_indexes(index, {"PIP_INDEX_URL", "UV_DEFAULT_INDEX"});
    // The usual index keeps its files on a second host, so it counts whole even if it is named.
    const std::vector<std::string> usual = default_registries_of("pip", context_, policy_);
    if (index.empty() || (!usual.empty() && index.starts_with(usual[0]))) add_defaults("pip");
    add_indexes(setting("PIP_EXTRA_INDEX_URL", "extra-index-url"), {"PIP_EXTRA_INDEX_URL"});
    if (const std::string hosts = setting("PIP_TRUSTED_HOST", "trusted-host"); !hosts.empty())
      found_.variables["PIP_TRUSTED_HOST"] = hosts;
    add_uv(text_at(config + "/uv/uv.toml"));
  }

  void add_uv(const std::string& text) {
    std::string index;
    std::string others;
    try {
      const Value settings = policies::parse_definition(text, "uv.toml");
      if (const Value* url = settings.find("index-url")) index = url->text();
      if (const Value* urls = settings.find("extra-index-url")) others = join(urls->texts(), " ");
      for (const Value& one : settings.find("index") ? settings["index"].items() : Value::Array()) {
        if (one.find("default") && one["default"].flag()) {
          index = one["url"].text();
        } else if (!one.find("explicit")) {
          others += " " + one["url"].text();
        }
      }
    } catch (const Error& error) {
      found_.warnings.push_back(format("uv's registries are left out: {}", error.what()));
    }
    for (const char* variable : {"UV_INDEX_URL", "UV_DEFAULT_INDEX"}) {
      if (std::string value = environment_variable(variable); !value.empty()) index = value;
    }
    add_indexes(index, {"UV_DEFAULT_INDEX"});
    add_indexes(format("{} {} {}", environment_variable("UV_INDEX"),
                       environment_variable("UV_EXTRA_INDEX_URL"), others),
                {"UV_INDEX"});
  }

  void add_go() {
    Variables settings;
    read_ini(text_at(place("XDG_CONFIG_HOME", "~/.config") + "/go/env"), settings);
    for (const char* name : {"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}) {
      if (std::string value = environment_variable(name); !value.empty()) settings[name] = value;
      if (!settings[name].empty()) found_.variables[name] = settings[name];
    }
    if (settings["GOPROXY"].empty()) return add_defaults("go");
    std::vector<std::string> proxies;
    for (const std::string& proxy : words_in(settings["GOPROXY"], ",|"))
      proxies.push_back(is_among(proxy, "direct off") ? proxy : add(proxy, true));
    std::erase(proxies, "");
    found_.variables["GOPROXY"] = proxies.empty() ? "off" : join(proxies, ",");
  }

  // Cargo keeps each index that it has used as HOST-DIGEST, with the address of its downloads. Some
  // may be a project's, so only those of `hosts` count, and cargo's default, known by its digest.
  void add_cargo_downloads(const std::string& indexes, const std::set<std::string>& hosts) {
    const AsCaller as_caller(caller_);
    const Fd directory(open(indexes.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const std::string& name :
         directory ? list_directory(directory.get()) : std::vector<std::string>()) {
      const std::string host = name.substr(0, name.rfind('-'));
      const bool is_default = is_among(name.substr(host.size()), kDigestsOfCargosIndex);
      if (!is_default && !hosts.contains(host)) continue;
      const std::string text =
          trusted_settings_at(format("{}/{}/config.json", indexes, name), policy_, caller_);
      if (text.empty() || status_at(directory.get(), name + "/.git")) continue;
      const std::string downloads = parse_json(text, name)["dl"].text();
      add(downloads.substr(0, downloads.find('/', std::string_view("https://").size())));
      if (is_default) add("https://" + host);
    }
  }

  void add_cargo() {
    constexpr std::string_view kSparse = "sparse+";
    const std::string home = place("CARGO_HOME", "~/.cargo");
    std::set<std::string> hosts;
    const Value config =
        policies::parse_definition(text_at(home + "/config.toml"), home + "/config.toml");
    const Value tokens =
        policies::parse_definition(text_at(home + "/credentials.toml"), home + "/credentials.toml");
    for (const auto& [section, key] : {std::pair("source", "registry"), {"registries", "index"}}) {
      for (const auto& [name, table] :
           config.find(section) ? config[section].members() : Object()) {
        if (!table.find(key) || !table[key].text().starts_with(kSparse)) continue;
        const std::string address = add(table[key].text().substr(kSparse.size()));
        if (!address.empty()) hosts.insert(Url::parse(address).host);
        std::string variable = format("CARGO_REGISTRIES_{}_TOKEN", name);
        for (char& c : variable)
          c = c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
        std::string token = environment_variable(variable.c_str());
        const Value* stored = tokens.find("registries") ? tokens["registries"].find(name) : nullptr;
        if (token.empty() && stored) token = (*stored)["token"].text();
        if (address.empty() || token.empty()) continue;
        add_token(Url::parse(address), scope_of(Url::parse(address)), token, "raw").env = variable;
        found_.variables["CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS"] = "cargo:token";
      }
    }
    add_cargo_downloads(home + "/registry/index", hosts);
  }

  const Context& context_;
  const Caller& caller_;
  const policies::Policy& policy_;
  Registries found_;
};

}  // namespace

Registries Registries::find(const Context& context, const policies::Policy& policy) {
  if (policy.network.registries == policies::Registries::kDeny) return {};
  return RegistryFinder(context, policy).run();
}

}  // namespace stockade::engine
