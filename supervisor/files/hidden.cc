#include "supervisor/files/hidden.h"

#include <fnmatch.h>

#include <span>

#include "common/error.h"
#include "common/glob.h"
#include "common/links.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

namespace stockade {
namespace {

constexpr size_t kMostMatches = 100'000;

using Parts = std::span<const std::string_view>;

class Expander {
 public:
  // `directory` is a real path.
  void match(const std::string& directory, Parts parts) {
    if (parts.empty()) return add(directory, Hide::kWhole);
    const std::string part(parts.front());
    if (part == "**" && parts.size() == 1) return add(directory, Hide::kContents);
    if (part == "..") return match(parent_path(directory), parts.subspan(1));
    if (part.find_first_of("*?[\\") == std::string::npos) {
      return follow(join_path(directory, part), parts.subspan(1));
    }
    if (part == "**") match(directory, parts.subspan(1));
    for (const std::string& name : names_in(directory)) {
      const std::string path = join_path(directory, name);
      if (part == "**") {
        if (S_ISDIR(type_of(path))) match(path, parts);
      } else if (name == part || fnmatch(part.c_str(), name.c_str(), 0) == 0) {
        follow(path, parts.subspan(1));
      }
    }
  }

  HiddenPaths found;
  size_t matches = 0;

 private:
  // 0 for what the caller cannot reach, which the task cannot reach either.
  static mode_t type_of(const std::string& path) {
    struct stat status{};
    const int result = lstat(path.c_str(), &status);
    if (result < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return 0;
    check(result, "look at {}", path);
    return status.st_mode;
  }

  void follow(const std::string& path, Parts rest) {
    const mode_t type = type_of(path);
    if (type != 0 && rest.empty()) add(path, Hide::kWhole);
    if (S_ISDIR(type) && !rest.empty()) match(path, rest);
    if (!S_ISLNK(type)) return;
    const std::string target = real_path(path);
    if (!target.empty() && (rest.empty() || S_ISDIR(type_of(target)))) match(target, rest);
  }

  // Names in a directory that cannot be listed could still be guessed, so it is hidden whole.
  std::vector<std::string> names_in(const std::string& directory) {
    try {
      return list_directory(open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY).get());
    } catch (const Error& error) {
      if (error.code() != EACCES) throw;
      add(directory, Hide::kWhole);
      return {};
    }
  }

  void add(const std::string& path, Hide extent) {
    ++matches;
    found[path] = std::max(found[path], extent);
    if (found.size() > kMostMatches) {
      throw Error(format("more than {} paths match", kMostMatches),
                  "name their directories, as DIRECTORY/**");
    }
  }
};

}  // namespace

HiddenPaths expand_hidden(const std::set<std::string>& patterns, const std::string& base,
                          const Caller& caller) {
  Expander expander;
  for (const std::string& pattern : patterns) {
    const std::vector<std::string_view> parts = split(pattern, '/');
    expander.matches = 0;
    if (pattern.starts_with('/')) {
      expander.match("/", parts);
    } else if (parts.front() != "~") {
      expander.match(base, Parts(parts).subspan(parts.front() == "." ? 1 : 0));
    } else if (const std::string home = real_path(caller.home); !home.empty()) {
      expander.match(home, Parts(parts).subspan(1));
    }
    if (expander.matches == 0) refuse_foreign_syntax(pattern);
  }
  return std::move(expander.found);
}

}  // namespace stockade
