#include "sandbox/etc.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/public_config.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

constexpr off_t kLargestSettingsFile = 256 << 10;
constexpr int kMostFilesOfATool = 256;

class SettingsCopier {
 public:
  void copy_path(int from, int to, std::string_view path) {
    const size_t slash = std::min(path.find('/'), path.size());
    copy(from, to, std::string(path.substr(0, slash)),
         path.substr(std::min(slash + 1, path.size())));
  }

 private:
  // Copies `name` of the directory `from`. Of a directory it copies only the path `rest`, or all
  // if that is empty.
  void copy(int from, int to, const std::string& name, std::string_view rest) {
    if (++count_ > kMostFilesOfATool) return;
    try {
      const std::optional<struct stat> status = status_at(from, name);
      if (!status || (is_credential_store(name) && !S_ISLNK(status->st_mode))) return;
      if (S_ISLNK(status->st_mode)) {
        check(symlinkat(read_link(from, name).c_str(), to, name.c_str()), "copy {}", name);
      } else if (S_ISDIR(status->st_mode)) {
        copy_directory(from, to, name, status->st_mode, rest);
      } else if (S_ISREG(status->st_mode) && (status->st_mode & S_IROTH) &&
                 status->st_size <= kLargestSettingsFile) {
        const std::optional<std::string> text = public_text(read_file(from, name));
        if (text) create_file(to, name, *text, status->st_mode & S_IXOTH ? 0755 : 0644);
      }
    } catch (const Error& error) {
      // The task has it already, an ACL keeps it from the task, or the host has just removed it.
      if (error.code() != EEXIST && error.code() != EACCES && error.code() != ENOENT) throw;
    }
  }

  void copy_directory(int from, int to, const std::string& name, mode_t mode,
                      std::string_view rest) {
    if (!(mode & S_IROTH) || !(mode & S_IXOTH)) return;
    const Fd source = open_at(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (mkdirat(to, name.c_str(), 0755) < 0 && errno != EEXIST)
      throw Error::from_errno(errno, "make the directory " + name);
    const Fd destination = descend(to, name);
    if (!destination) return;  // The host's own directory is mounted there.
    if (rest.empty()) {
      for (const std::string& inner : list_directory(source.get()))
        copy(source.get(), destination.get(), inner, {});
    } else {
      copy_path(source.get(), destination.get(), rest);
    }
  }

  int count_ = 0;
};

}  // namespace

void copy_tool_settings(int host, int etc, const std::set<std::string>& linked) {
  const std::vector<std::string_view> tools = split(kToolSettings, ' ');
  const auto is_tool_setting = [&](std::string_view name) {
    return std::ranges::find(tools, name) != tools.end();
  };
  for (const std::string& name : list_directory(host)) {
    if (is_tool_setting(name)) SettingsCopier().copy_path(host, etc, name);
  }
  for (const std::string& path : linked) {
    if (!is_tool_setting(path.substr(0, path.find('/'))))
      SettingsCopier().copy_path(host, etc, path);
  }
}

}  // namespace stockade::sandbox
