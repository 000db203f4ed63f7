#include "engine/workspace/workspace_state.h"

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {

mode_t PresentState::type_at(const std::string& path) const {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

std::string PresentState::link_target(const std::string& path) const {
  return read_link(AT_FDCWD, path);
}

std::vector<std::string> PresentState::names_in(const std::string& directory) const {
  const Fd opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return opened ? list_directory(opened.get()) : std::vector<std::string>();
}

std::optional<GitSettings> PresentState::settings_at(const std::string& directory) const {
  if (!git_) return std::nullopt;
  return GitSettings(*git_, directory);
}

std::optional<store::Node> StartingState::find(const std::string& path) const {
  if (std::optional<store::Node> node = base_.find(path)) return node;
  return base_.find(join_path(base_.resolve(parent_path(path)), base_name(path)));
}

mode_t StartingState::type_at(const std::string& path) const {
  const std::optional<store::Node> node = find(path);
  return node ? node->status.st_mode & S_IFMT : 0;
}

std::string StartingState::link_target(const std::string& path) const {
  return store::View::link_target(find(path).value());
}

std::vector<std::string> StartingState::names_in(const std::string& directory) const {
  return base_.names_in(base_.resolve(directory));
}

std::optional<GitSettings> StartingState::settings_at(const std::string& directory) const {
  constexpr std::string_view kLead = "gitdir: ";
  if (definition_.has_image_folder()) return std::nullopt;
  GitSettings::Recorded recorded{
      .top = directory,
      .home = context_.home,
      .settings = context_.user_settings,
      .type_at = [this](const std::string& path) { return type_at(base_.resolve(path)); }};
  std::vector<store::GitSetting> own = context_.repository_settings;
  if (directory == definition_.workspace_source) {
    if (!context_.top.empty()) recorded.top = context_.top;
    recorded.common_directory = context_.directories.common;
  } else {
    const auto read = [this](const std::string& path) { return base_.read(base_.resolve(path)); };
    std::string git = join_path(directory, ".git");
    if (const std::string pointer = read(git); pointer.starts_with(kLead))
      git = normal_path(join_path(directory, trim(pointer.substr(kLead.size()))));
    recorded.common_directory =
        normal_path(join_path(git, trim(read(join_path(git, "commondir")))));
    own = store::GitConfigReader(read, context_.home, git)
              .read({join_path(recorded.common_directory, "config"),
                     join_path(git, "config.worktree")});
  }
  recorded.settings.insert(recorded.settings.end(), own.begin(), own.end());
  return GitSettings(recorded);
}

}  // namespace stockade::engine
