#include "store/files/git_context.h"

#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/path.h"
#include "store/files/base_files.h"

namespace stockade::store {
namespace {

constexpr const char* kGitContextFile = "git.json";  // Missing if there was nothing to record.

Value settings_to_value(const std::vector<GitSetting>& settings) {
  Value list = Value::Array{};
  for (const GitSetting& setting : settings) {
    list.push(Object{{"origin", setting.origin},
                     {"name", setting.name},
                     {"value", setting.value},
                     {"in_force", setting.is_in_force}});
  }
  return list;
}

std::vector<GitSetting> settings_from(const Value& list) {
  std::vector<GitSetting> settings;
  for (const Value& item : list.items()) {
    settings.push_back({item["origin"].text(), item["name"].text(), item["value"].text(),
                        item["in_force"].flag()});
  }
  return settings;
}

// A file that cannot be read must not keep a task from starting.
std::string read_through_links(const std::string& path) try {
  return access(path.c_str(), F_OK) < 0 && errno == ENOENT ? "" : read_small_file(real_path(path));
} catch (const Error&) {
  return {};
}

// Root runs git as the workspace's owner.
std::string home_of_git_user(const Definition& definition) {
  struct stat owner{};
  if (definition.caller.uid != 0 || definition.has_image_folder() ||
      stat(definition.workspace_source.c_str(), &owner) < 0 || owner.st_uid == 0)
    return definition.caller.home;
  return Caller::named(std::to_string(owner.st_uid)).home;
}

void find_repository(const Definition& definition, GitContext& context) {
  for (std::string top = definition.workspace_source; top != "/"; top = parent_path(top)) {
    const GitDirectories found = find_git_directories(top);
    if (found.own.empty()) continue;
    context.top = top;
    context.directories = {real_path(found.own), real_path(found.common)};
    if (context.directories.own.empty() || context.directories.common.empty())
      context.directories = found;
    return;
  }
}

void read_settings(const Value& variables, const std::string& config_home, GitContext& context) {
  const auto named = [&](const char* variable, std::vector<std::string> usual) {
    if (!variables[variable].is_null()) usual = {variables[variable].text()};
    return usual;
  };
  std::vector<std::string> files =
      named("GIT_CONFIG_GLOBAL",
            {join_path(config_home, "git/config"), join_path(context.home, ".gitconfig")});
  if (variables["GIT_CONFIG_NOSYSTEM"].is_null())
    files.insert(files.begin(), named("GIT_CONFIG_SYSTEM", {"/etc/gitconfig"}).front());
  GitConfigReader reader(read_through_links, context.home, context.directories.own);
  context.user_settings = reader.read(files);
  if (context.top.empty()) return;
  context.repository_settings =
      reader.read({join_path(context.directories.common, "config"),
                   join_path(context.directories.own, "config.worktree")});
}

void read_ignore_files(const Definition& definition, std::string users_file, GitContext& context) {
  const std::string& top = context.top.empty() ? definition.workspace_source : context.top;
  for (const auto* settings : {&context.user_settings, &context.repository_settings}) {
    for (const GitSetting& setting : *settings) {
      if (setting.name == "core.excludesfile" && setting.is_in_force)
        users_file = resolve_git_path(setting.value, top, context.home);
    }
  }
  context.user_ignore_rules = read_through_links(users_file);
  if (definition.has_image_folder()) return;
  const auto keep = [&](const std::string& path) {
    std::string text = BaseFiles::covers(definition, path) ? "" : read_small_file(path);
    if (!text.empty()) context.ignore_files[path] = std::move(text);
  };
  if (!context.top.empty()) keep(join_path(context.directories.common, "info/exclude"));
  for (std::string directory = definition.workspace_source;; directory = parent_path(directory)) {
    keep(join_path(directory, ".gitignore"));
    if (directory == top) break;
  }
}

GitContext read_git_context(const Definition& definition, const Value& variables) {
  GitContext context{.home = home_of_git_user(definition)};
  const Value& moved = variables["XDG_CONFIG_HOME"];
  const std::string config_home =
      moved.is_null() ? join_path(context.home, ".config") : moved.text();
  const AsCaller as_caller(definition.caller);
  if (definition.has_image_folder()) {
    const std::string repository = join_path(definition.workspace_source, ".git");
    context.directories = {repository, repository};
  } else {
    find_repository(definition, context);
    read_settings(variables, config_home, context);
  }
  read_ignore_files(definition, join_path(config_home, "git/ignore"), context);
  return context;
}

}  // namespace

GitContext GitContext::of(const TaskRecord& record) {
  const std::optional<std::string> text = record.read_if_present(kGitContextFile);
  if (!text || text->empty()) return {};
  const Value value = parse_byte_json(*text);
  GitContext context{value["home"].text(),
                     value["top"].text(),
                     {value["git_directory"].text(), value["common_directory"].text()},
                     settings_from(value["user_settings"]),
                     settings_from(value["repository_settings"]),
                     value["user_ignore_rules"].text()};
  for (const auto& [path, rules] : value["ignore_files"].members())
    context.ignore_files[path] = rules.text();
  return context;
}

Value git_variables() {
  Object variables;
  for (const char* name :
       {"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}) {
    if (const std::string value = environment_variable(name); !value.empty())
      variables.push_back({name, value});
  }
  return variables.empty() ? Value() : Value(std::move(variables));
}

void record_git_context(const TaskRecord& record, const Definition& definition,
                        const Value& variables) {
  if (definition.roots.empty()) return;
  const GitContext context =
      read_git_context(definition, variables.is_null() ? Value(Object{}) : variables);
  if (context.directories.own.empty() && context.user_settings.empty() &&
      context.user_ignore_rules.empty() && context.ignore_files.empty())
    return;
  Value ignore_files = Object{};
  for (const auto& [path, rules] : context.ignore_files) ignore_files.add(path, rules);
  replace_file(
      record.fd(), kGitContextFile,
      to_byte_json(Object{{"home", context.home},
                          {"top", context.top},
                          {"git_directory", context.directories.own},
                          {"common_directory", context.directories.common},
                          {"user_settings", settings_to_value(context.user_settings)},
                          {"repository_settings", settings_to_value(context.repository_settings)},
                          {"user_ignore_rules", context.user_ignore_rules},
                          {"ignore_files", std::move(ignore_files)}}));
}

void copy_git_context(const TaskRecord& from, const TaskRecord& to) {
  if (const auto text = from.read_if_present(kGitContextFile))
    replace_file(to.fd(), kGitContextFile, *text);
}

}  // namespace stockade::store
