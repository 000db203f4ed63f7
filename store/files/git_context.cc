#include "store/files/git_context.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/os/unprivileged.h"
#include "base/path.h"
#include "store/files/base_files.h"
#include "store/files/git_index.h"
#include "store/files/index_lookup.h"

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

// Git passes over such a file too. Any other failure would record rules that are not the user's.
bool is_out_of_reach(int code) {
  return code == ENOENT || code == ENOTDIR || code == EACCES || code == EPERM || code == ELOOP ||
         code == ENAMETOOLONG;
}

int unless_out_of_reach(int result, const std::string& path) {
  return result < 0 && is_out_of_reach(errno) ? result : check(result, "look at {}", path);
}

// Root runs git as the workspace's owner.
std::string home_of_git_user(const Definition& definition) {
  struct stat owner{};
  if (definition.caller.uid != 0 || definition.has_image_folder() ||
      unless_out_of_reach(stat(definition.workspace_source.c_str(), &owner),
                          definition.workspace_source) < 0 ||
      owner.st_uid == 0)
    return definition.caller.home;
  return Caller::named(std::to_string(owner.st_uid)).home;
}

// Reads a context from the files that its sources permit. Use it with the caller's ids.
class GitContextReader {
 public:
  GitContextReader(const Definition& definition, const GitSources& sources)
      : definition_(definition), sources_(sources), home_(home_of_git_user(definition)) {
    const std::string config_home = named("XDG_CONFIG_HOME", {join_path(home_, ".config")}).front();
    users_ignore_file_ = join_path(config_home, "git/ignore");
    settings_files_ = named("GIT_CONFIG_GLOBAL",
                            {join_path(config_home, "git/config"), join_path(home_, ".gitconfig")});
    if (sources.variables["GIT_CONFIG_NOSYSTEM"].is_null())
      settings_files_.insert(settings_files_.begin(),
                             named("GIT_CONFIG_SYSTEM", {"/etc/gitconfig"}).front());
  }

  // Returns whether there is a repository or a file of settings.
  bool has_work_for_parser() const {
    if (definition_.has_image_folder()) return false;
    const auto exists = [](const std::string& path) {
      struct stat status{};
      return unless_out_of_reach(lstat(path.c_str(), &status), path) == 0;
    };
    for (std::string top = definition_.workspace_source; top != "/"; top = parent_path(top)) {
      if (exists(join_path(top, ".git"))) return true;
    }
    return std::ranges::any_of(settings_files_, exists);
  }

  // Without `may_parse`, a repository or settings that have appeared meanwhile count as missing.
  GitContext read(bool may_parse) const {
    GitContext context{.home = home_};
    if (definition_.has_image_folder()) {
      const std::string repository = join_path(definition_.workspace_source, ".git");
      context.directories = {repository, repository};
    } else {
      if (may_parse) find_repository(context);
      GitConfigReader reader(
          [&](const std::string& path) { return may_parse ? text_of(path) : ""; }, home_,
          context.directories.own);
      context.user_settings = reader.read(settings_files_);
      if (!context.top.empty())
        context.repository_settings =
            reader.read({join_path(context.directories.common, "config"),
                         join_path(context.directories.own, "config.worktree")});
    }
    read_ignore_files(context);
    return context;
  }

  // Opens a regular file. It judges where the descriptor leads, since a link may change meanwhile.
  Fd open_file(const std::string& path, int flags = 0) const {
    const Fd handle(unless_out_of_reach(open(path.c_str(), O_PATH | O_CLOEXEC | flags), path));
    if (!handle || !S_ISREG(status_of(handle.get()).st_mode)) return {};
    const std::string real = read_link(AT_FDCWD, proc_path(handle.get()));
    // The kernel adds a word to the name of a deleted file, which no hidden path would match.
    if (real.ends_with(" (deleted)") || is_hidden(sources_.hidden, real) ||
        !(is_allowed(real) || is_standard(path)))
      return {};
    return Fd(
        unless_out_of_reach(open(proc_path(handle.get()).c_str(), O_RDONLY | O_CLOEXEC), path));
  }

 private:
  std::vector<std::string> named(const char* variable, std::vector<std::string> usual) const {
    if (!sources_.variables[variable].is_null()) usual = {sources_.variables[variable].text()};
    return usual;
  }

  bool is_allowed(const std::string& path) const {
    return !sources_.allowed || std::ranges::any_of(*sources_.allowed, [&](const std::string& top) {
      return path_within(path, top).has_value();
    });
  }

  // In an allowed directory, a task could have made a standard name a link to any file.
  bool is_standard(const std::string& path) const {
    return (path == users_ignore_file_ || std::ranges::count(settings_files_, path) > 0) &&
           !is_allowed(path);
  }

  // A file that is too large must not keep a task from starting.
  std::string text_of(const std::string& path, int flags = 0) const try {
    if (const Fd file = open_file(path, flags)) return read_all(file.get());
    if (sources_.substitutes.empty()) return {};
    const auto substitute = sources_.substitutes.find(real_path(path));
    return substitute == sources_.substitutes.end() ? "" : substitute->second;
  } catch (const Error& error) {
    if (error.code() != 0 && error.code() != EFBIG && !is_out_of_reach(error.code())) throw;
    return {};
  }

  void find_repository(GitContext& context) const {
    for (std::string top = definition_.workspace_source; top != "/"; top = parent_path(top)) {
      const GitDirectories found = find_git_directories(top);
      if (found.own.empty()) continue;
      context.top = top;
      context.directories = {real_path(found.own), real_path(found.common)};
      if (context.directories.own.empty() || context.directories.common.empty())
        context.directories = found;
      // The second path is the text of a file in the first.
      const std::string& own = context.directories.own;
      if (!is_allowed(own) || is_hidden(sources_.hidden, own)) context.directories.common = own;
      return;
    }
  }

  void read_ignore_files(GitContext& context) const {
    const std::string& top = context.top.empty() ? definition_.workspace_source : context.top;
    std::string users_file = users_ignore_file_;
    for (const auto* settings : {&context.user_settings, &context.repository_settings}) {
      for (const GitSetting& setting : *settings) {
        if (setting.name == "core.excludesfile" && setting.is_in_force)
          users_file = resolve_git_path(setting.value, top, home_);
      }
    }
    context.user_ignore_rules = text_of(users_file);
    if (definition_.has_image_folder()) return;
    const auto keep = [&](const std::string& path) {
      std::string text = BaseFiles::covers(definition_, path) ? "" : text_of(path, O_NOFOLLOW);
      if (!text.empty()) context.ignore_files[path] = std::move(text);
    };
    if (!context.top.empty()) keep(join_path(context.directories.common, "info/exclude"));
    for (std::string directory = definition_.workspace_source;;
         directory = parent_path(directory)) {
      keep(join_path(directory, ".gitignore"));
      if (directory == top) break;
    }
  }

  const Definition& definition_;
  const GitSources& sources_;
  std::string home_;
  std::string users_ignore_file_;
  std::vector<std::string> settings_files_;
};

// Returns "" if there is nothing to record.
std::string stored_form_of(const GitContext& context) {
  if (context.directories.own.empty() && context.user_settings.empty() &&
      context.user_ignore_rules.empty() && context.ignore_files.empty())
    return {};
  Value ignore_files = Object{};
  for (const auto& [path, rules] : context.ignore_files) ignore_files.add(path, rules);
  return to_byte_json(
      Object{{"home", context.home},
             {"top", context.top},
             {"git_directory", context.directories.own},
             {"common_directory", context.directories.common},
             {"user_settings", settings_to_value(context.user_settings)},
             {"repository_settings", settings_to_value(context.repository_settings)},
             {"user_ignore_rules", context.user_ignore_rules},
             {"ignore_files", std::move(ignore_files)}});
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
                        GitSources sources) {
  if (definition.roots.empty()) return;
  if (sources.allowed || sources.variables.is_null()) sources.variables = Object{};
  sources.hidden[real_path(record.state())] = Hide::kWhole;
  for (const CopiedRoot& root : definition.roots) {
    for (const auto& [path, extent] : root.hidden)
      sources.hidden.emplace(join_path(root.source, path), extent);
  }
  const GitContextReader reader(definition, sources);
  // The stored context, which has no null byte, then a null byte, and then the tracked files.
  const auto read = [&](bool may_parse) {
    const GitContext context = reader.read(may_parse);
    return stored_form_of(context) + '\0' +
           list_tracked_on_host(definition, context, [&](const std::string& path) {
             return reader.open_file(path, O_NOFOLLOW);
           });
  };
  const std::string both = [&] {
    const AsCaller as_caller(definition.caller);
    if (!reader.has_work_for_parser()) return read(false);
    return run_unprivileged(definition.caller, {}, 2 * GitIndex::kLargest,
                            [&] { return read(true); });
  }();
  const std::string_view context = both.c_str();
  if (!context.empty()) replace_file(record.fd(), kGitContextFile, context);
  if (both.size() > context.size() + 1)
    replace_file(record.fd(), kTrackedList, std::string_view(both).substr(context.size() + 1));
}

void copy_git_context(const TaskRecord& from, const TaskRecord& to) {
  if (const auto text = from.read_if_present(kGitContextFile))
    replace_file(to.fd(), kGitContextFile, *text);
  // The list may be long and never changes, so it is shared where a link can be made.
  if (linkat(from.fd(), kTrackedList, to.fd(), kTrackedList, 0) == 0 || errno == ENOENT) return;
  if (const auto list = from.access().read_if_present(from.fd(), kTrackedList, SIZE_MAX))
    replace_file(to.fd(), kTrackedList, *list);
}

}  // namespace stockade::store
