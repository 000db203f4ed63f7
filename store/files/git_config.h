#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/files/git_head.h"

// Finds those of git's settings that decide what is ignored or protected, without running git.
namespace stockade::store {

struct GitSetting {
  std::string origin;  // The absolute path of its file.
  std::string name;    // SECTION.KEY in lower case, without any subsection. "" only names the file.
  std::string value;
  bool is_in_force = true;  // False in a file that is included on a condition that does not hold.
};

// Returns whether the value of a setting is a command that git may run.
bool is_git_command(std::string_view name);
// Makes a path of a setting absolute. It may begin with "~" or "~USER".
std::string resolve_git_path(std::string_view path, const std::string& base,
                             const std::string& home);

// Reads files of settings, and every file that they include whatever its condition.
class GitConfigReader {
 public:
  // `git_directory` is what conditions are about. It is empty outside a repository.
  GitConfigReader(ReadText read, std::string home, std::string git_directory)
      : read_(std::move(read)), home_(std::move(home)), git_directory_(std::move(git_directory)) {}

  // Returns the settings in the order in which git would read them.
  std::vector<GitSetting> read(const std::vector<std::string>& paths);

 private:
  void read_file(const std::string& path, bool is_in_force);
  bool holds(std::string_view condition, const std::string& origin) const;

  ReadText read_;
  std::string home_;
  std::string git_directory_;
  std::set<std::pair<std::string, bool>> seen_;
  std::vector<GitSetting> settings_;
};

}  // namespace stockade::store
