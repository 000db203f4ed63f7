#include "engine/git/git_settings.h"

#include <algorithm>

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostSettingsFiles = 200;

mode_t type_on_host(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool is_include(std::string_view name) {
  return is_among(name, "include.path includeif.path");
}

std::string first_line(const std::string& output) {
  return output.substr(0, output.rfind('\n'));
}

}  // namespace

GitSettings::GitSettings(const HostGit& git, const std::string& directory)
    : type_at_(type_on_host), top_(directory), home_(git.home_for(directory)) {
  // Git would refuse another user's repository, whose hooks will still run for that user.
  const auto ask = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"-c", "safe.directory=*"});
    return git.begin_asking(directory, arguments);
  };
  HostGit::Job of_top = ask({"rev-parse", "--show-toplevel"});
  HostGit::Job of_common = ask({"rev-parse", "--git-common-dir"});
  HostGit::Job of_settings = ask({"config", "--list", "--null", "--show-origin"});
  const std::optional<std::string> top = of_top.wait().of_repository(directory);
  if (top) top_ = first_line(*top);
  read_listing(git, of_settings.wait().of_repository(directory).value_or(""));
  if (!top) return;
  const std::string common =
      resolved(first_line(of_common.wait().of_repository(directory).value_or("")), directory);
  hook_directories_.insert(join_path(common, "hooks"));
  const std::string worktrees = join_path(common, "worktrees");
  const Fd listed(open(worktrees.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& name : listed ? list_directory(listed.get()) : std::vector<std::string>())
    read_settings_file(git, format("{}/{}/config.worktree", worktrees, name));
  read_settings_file(git, join_path(common, "config.worktree"));
}

GitSettings::GitSettings(const Recorded& recorded)
    : type_at_(recorded.type_at), top_(recorded.top), home_(recorded.home) {
  if (!recorded.common_directory.empty())
    hook_directories_.insert(join_path(recorded.common_directory, "hooks"));
  for (const store::GitSetting& setting : recorded.settings) take(setting);
}

void GitSettings::read_settings_file(const HostGit& git, const std::string& path) {
  files_that_run_.insert(path);
  // A FIFO would keep git waiting.
  if (!S_ISREG(type_at_(path)) || !files_read_.insert(real_path(path)).second) return;
  if (files_read_.size() > kMostSettingsFiles) {
    throw Error(format("git's settings at {} are in more than {} files", top_, kMostSettingsFiles),
                "include fewer");
  }
  // If git cannot read the file, it runs nothing from it.
  read_listing(
      git, git.ask(top_, {"config", "--list", "--null", "--show-origin", "--file", path}).output);
}

// Each setting is its origin, a NUL, its key, a line break and its value, and a NUL.
void GitSettings::read_listing(const HostGit& git, const std::string& listing) {
  constexpr std::string_view kFileOrigin = "file:";
  const std::vector<std::string_view> fields = split(listing, '\0');
  for (size_t index = 0; index + 1 < fields.size(); index += 2) {
    if (!fields[index].starts_with(kFileOrigin)) continue;
    const std::string origin =
        normal_path(join_path(top_, fields[index].substr(kFileOrigin.size())));
    files_that_run_.insert(origin);
    const std::string_view setting = fields[index + 1];
    const size_t end = setting.find('\n');
    if (end == std::string_view::npos || end + 1 == setting.size()) continue;
    const std::string_view key = setting.substr(0, end);
    const std::string_view value = setting.substr(end + 1);
    const std::string name =
        format("{}{}", key.substr(0, key.find('.')), key.substr(key.rfind('.')));
    take({origin, name, std::string(value)});
    if (is_include(name)) read_settings_file(git, resolved(value, parent_path(origin)));
  }
}

void GitSettings::take(const store::GitSetting& setting) {
  const auto& [origin, name, value, is_in_force] = setting;
  files_that_run_.insert(origin);
  if (name == "core.hookspath") hook_directories_.insert(resolved(value, top_));
  if (name == "init.templatedir") files_that_run_.insert(resolved(value, top_));
  if (is_include(name)) files_that_run_.insert(resolved(value, parent_path(origin)));
  if (store::is_git_command(name)) add_scripts_of(value);
}

// Any word of a shell command may be the script, as in "python3 tools/filter.py".
void GitSettings::add_scripts_of(std::string_view command) {
  const auto add = [&](std::string_view word) {
    const std::string path = resolved(word, top_);
    const mode_t type = type_at_(path);
    if (type != 0 ? !S_ISDIR(type) : word.find('/') != std::string_view::npos)
      files_that_run_.insert(path);
  };
  add(command);
  for (const char quote : {'"', '\''}) {
    for (const std::string_view quoted : split(command, quote)) add(quoted);
  }
  std::string words(command);
  std::ranges::replace_if(
      words,
      [](char c) { return std::string_view("\t\n\"'!;|&<>()=").find(c) != std::string_view::npos; },
      ' ');
  for (const std::string_view word : split(words, ' ')) {
    add(word);
    // As in "$(git rev-parse --show-toplevel)/tools/filter" and "$PWD/tools/filter".
    if (const size_t slash = word.find('/');
        slash != std::string_view::npos && (slash == 0 || word[0] == '$'))
      add(word.substr(slash + 1));
  }
}

}  // namespace stockade::engine
