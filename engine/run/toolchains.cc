#include "engine/run/toolchains.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/public_config.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostLinkedPrograms = 128;  // Each is a mount.

// These files are outside the home, where they would cover the task's own settings. Cargo looks in
// every directory above the one that it works in.
constexpr const char* kCargoSettingsInside = "/.cargo/config.toml";

struct Relocation {
  const char* usual;
  const char* variable;
};

// A path is moved by the first entry that holds it and whose variable is set.
constexpr auto kRelocations = std::to_array<Relocation>({
    {"~/go/pkg/mod", "GOMODCACHE"},
    {"~/go", "GOPATH"},
    {"~/.cargo", "CARGO_HOME"},
    {"~/.rustup", "RUSTUP_HOME"},
    {"~/.pyenv", "PYENV_ROOT"},
    {"~/.npm", "npm_config_cache"},
    {"~/.npm", "NPM_CONFIG_CACHE"},
    {"~/.gradle", "GRADLE_USER_HOME"},
    {"~/.nuget/packages", "NUGET_PACKAGES"},
    {"~/.cache/pip", "PIP_CACHE_DIR"},
    {"~/.cache/uv", "UV_CACHE_DIR"},
    {"~/.cache/yarn", "YARN_CACHE_FOLDER"},
    {"~/.cache", "XDG_CACHE_HOME"},
    {"~/.local/share", "XDG_DATA_HOME"},
});

std::string read_settings(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode) ||
      static_cast<size_t>(status.st_size) > policies::kMaxDefinitionSize ||
      faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) < 0)
    return {};
  return read_file(AT_FDCWD, path);
}

// Returns the addresses of cargo's sources, as TOML. Returns nothing if an address has a user, a
// query or a random word, since each may be a token, or if a source is a directory that the task
// would lack.
std::string cargo_sources_in(const Value& config) {
  std::string text;
  for (const char* section : {"source", "registries"}) {
    if (config[section].is_null()) continue;
    for (const auto& [name, table] : config[section].members()) {
      text += format("[{}.{}]\n", section, policies::to_toml(name));
      for (const auto& [key, value] : table.members()) {
        if (is_among(key, "directory local-registry git")) return {};
        if (!is_among(key, "replace-with registry index protocol")) continue;
        if (value.text().find_first_of("@?") != std::string::npos || has_random_word(value.text()))
          return {};
        text += format("{} = {}\n", key, policies::to_toml(value));
      }
    }
  }
  return text;
}

// Returns the lines "registry=URL" and "@SCOPE:registry=URL", less any whose address has a user, a
// query, a random word or a variable. A later line replaces an earlier one.
std::string npm_registries_in(const std::string& settings) {
  std::map<std::string_view, std::string_view> registries;
  for (const std::string_view line : split(settings, '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view key = trim(line.substr(0, equals));
    const std::string_view address = trim(line.substr(equals + 1));
    if ((key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))) &&
        address.starts_with("http") && address.find_first_of("@?$ #;") == std::string_view::npos &&
        !has_random_word(address))
      registries[key] = address;
  }
  std::string text;
  for (const auto& [key, address] : registries) text += format("{}={}\n", key, address);
  return text;
}

class ToolchainFinder {
 public:
  ToolchainFinder(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                  const Caller& caller)
      : found_(found), policy_(policy), passed_(passed), caller_(caller) {}

  void add_moved_caches() {
    for (const policies::PathGrant& cache : policy_.files.caches) {
      if (!cache.inside.empty()) continue;
      const std::optional<policies::PathGrant> moved = moved_place_of(cache.path);
      if (!moved || is_within_tasks_reach(moved->path, policy_, caller_)) continue;
      found_.caches.insert(*moved);
      move_hidden(cache.path, moved->path);
    }
  }

  // PATH and the tool's own variable name the new place, so the grant stays there.
  void add_moved_installations() {
    for (const policies::PathGrant& grant : policy_.files.read_if_present) {
      const std::optional<policies::PathGrant> moved = moved_place_of(grant.path);
      if (!grant.inside.empty() || !moved || !passed_.contains("PATH") || !is_missing(moved->path))
        continue;
      found_.read_if_present.insert({moved->path});
      move_hidden(grant.path, moved->path);
    }
  }

  // Cargo and npm know a cached download by the address that it came from.
  void add_cargo_sources() {
    if (!has_cache("~/.cargo/registry")) return;
    const std::string usual = "~/.cargo/config.toml";
    const policies::PathGrant place =
        moved_place_of(usual).value_or(policies::PathGrant{caller_.expand(usual), usual});
    std::string text = settings_at(place.path);
    if (text.empty()) text = settings_at(join_path(parent_path(place.path), "config"));
    try {
      text = cargo_sources_in(policies::parse_definition(text, place.path));
    } catch (const Error&) {
      return;  // Cargo cannot read it either.
    }
    create(kCargoSettingsInside, text);
  }

  void add_npm_registries() {
    if (!has_cache("~/.npm/_cacache")) return;
    std::string text;
    for (const char* path : kGlobalNpmSettings) text += settings_at(path) + "\n";
    text += settings_at(caller_.expand("~/.npmrc"));
    for (const char* variable : {"NPM_CONFIG_REGISTRY", "npm_config_registry"})
      text += format("\nregistry={}", environment_variable(variable));
    if (value_inside("NPM_CONFIG_GLOBALCONFIG", policy_, passed_).empty() &&
        create(kNpmSettingsInside, npm_registries_in(text)))
      found_.env["NPM_CONFIG_GLOBALCONFIG"] = kNpmSettingsInside;
  }

  void add_linked_programs() {
    if (!passed_.contains("PATH")) return;
    for (const std::string_view listed : split(passed_.at("PATH"), ':')) {
      const std::string directory = normal_path(listed);
      const auto is_directory = [&](const policies::PathGrant& grant) {
        return grant.inside.empty() && caller_.expand(grant.path) == directory;
      };
      if (std::ranges::none_of(policy_.files.read_if_present, is_directory)) continue;
      const Fd opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (!opened || is_within_tasks_reach(directory, policy_, caller_)) continue;
      for (const std::string& name : list_directory(opened.get())) {
        const std::optional<struct stat> status = status_at(opened.get(), name);
        if (status && S_ISLNK(status->st_mode))
          add_linked_program(join_path(directory, name), read_link(opened.get(), name));
      }
    }
  }

 private:
  bool has_cache(const std::string& usual) const {
    const std::string path = moved_place_of(usual).value_or(policies::PathGrant{usual}).path;
    return policy_.files.caches.contains({usual}) && !real_path(caller_.expand(path)).empty();
  }

  std::string settings_at(const std::string& path) const {
    return trusted_settings_at(path, policy_, caller_);
  }

  bool create(const char* inside, const std::string& text) {
    if (text.empty() || policy_.files.create.contains(inside) || is_granted(inside)) return false;
    found_.create[inside] = text;
    return true;
  }

  // Returns a variable from the environment, or for Go from the file that "go env -w" writes.
  std::string setting(const char* variable) const {
    std::string value = environment_variable(variable);
    if (value.empty() && std::string_view(variable).starts_with("GO")) {
      std::string config = environment_variable("XDG_CONFIG_HOME");
      if (config.empty()) config = caller_.expand("~/.config");
      const std::string lead = format("{}=", variable);
      const std::string text = settings_at(join_path(config, "go/env"));
      for (const std::string_view line : split(text, '\n')) {
        if (line.starts_with(lead)) value = line.substr(lead.size());
      }
    }
    // GOPATH is a list, and its first entry has the cache.
    return value.substr(0, value.find(':'));
  }

  // If a variable has moved `usual`, returns the host's path and where the task's tool will look
  // for it. That is the usual place, unless the task has the variable too.
  std::optional<policies::PathGrant> moved_place_of(const std::string& usual) const {
    for (const Relocation& relocation : kRelocations) {
      const std::optional<std::string> rest = path_within(usual, relocation.usual);
      const std::string top = rest ? setting(relocation.variable) : "";
      if (!rest || !top.starts_with('/')) continue;
      const std::string path = normal_path(join_path(top, *rest));
      if (path == caller_.expand(usual)) return std::nullopt;
      const bool is_passed = value_inside(relocation.variable, policy_, passed_) == top;
      return policies::PathGrant{path, is_passed ? "" : usual};
    }
    return std::nullopt;
  }

  void move_hidden(const std::string& usual, const std::string& moved) {
    for (const std::string& pattern : policy_.files.hide) {
      if (const std::optional<std::string> rest = path_within(pattern, usual))
        found_.hide.insert(join_path(as_pattern(moved), *rest));
    }
  }

  bool is_granted(const std::string& inside) const {
    const policies::FilePolicy& files = policy_.files;
    const auto holds = [&](const policies::PathGrant& grant) {
      const std::string top = caller_.expand(grant.inside.empty() ? grant.path : grant.inside);
      return path_within(inside, top).has_value();
    };
    const std::array<const std::set<policies::PathGrant>*, 5> lists = {
        &files.read, &files.read_if_present, &files.copy, &files.write, &found_.read_if_present};
    return std::ranges::any_of(lists,
                               [&](const auto* list) { return std::ranges::any_of(*list, holds); });
  }

  bool is_missing(const std::string& path) const {
    return !is_reserved_inside(path) && !is_granted(path) &&
           !is_within_tasks_reach(path, policy_, caller_);
  }

  // The program is granted at the place that the link leads to inside the task. That differs from
  // its real path if the link's directory is itself reached through a link.
  void add_linked_program(const std::string& link, const std::string& destination) {
    const std::string inside = normal_path(join_path(parent_path(link), destination));
    if (found_.read_if_present.size() >= kMostLinkedPrograms || !is_missing(inside) ||
        is_within_tasks_reach(link, policy_, caller_))
      return;
    const std::string real = real_path(link);
    struct stat status{};
    if (stat(real.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        faccessat(AT_FDCWD, real.c_str(), R_OK | X_OK, AT_EACCESS) == 0 &&
        real.find(':') == std::string::npos && inside.find(':') == std::string::npos)
      found_.read_if_present.insert({real, inside == real ? "" : inside});
  }

  HostFindings& found_;
  const policies::Policy& policy_;
  const Variables& passed_;
  const Caller& caller_;
};

}  // namespace

std::string trusted_settings_at(const std::string& path, const policies::Policy& policy,
                                const Caller& caller) {
  const auto hides = [&](const std::string& pattern) {
    return matches(caller.expand(pattern), path) || matches(caller.expand(pattern) + "/**", path);
  };
  const bool is_hidden = std::ranges::any_of(policy.files.hide, hides) ||
                         std::ranges::any_of(policy.files.hide_at_start, hides);
  return is_hidden || is_within_tasks_reach(path, policy, caller) ? "" : read_settings(path);
}

void add_toolchains(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                    const Caller& caller) {
  ToolchainFinder finder(found, policy, passed, caller);
  finder.add_moved_caches();
  finder.add_moved_installations();
  finder.add_cargo_sources();
  finder.add_npm_registries();
  finder.add_linked_programs();
}

}  // namespace stockade::engine
