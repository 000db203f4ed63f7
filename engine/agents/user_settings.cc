#include "engine/agents/user_settings.h"

#include <fnmatch.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>

#include "base/glob.h"
#include "base/json.h"
#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/agents/documents.h"
#include "engine/agents/mcp_servers.h"
#include "engine/agents/tokens.h"
#include "engine/run/host_environment.h"
#include "engine/run/project.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

constexpr size_t kLargestSettings = 64 << 20;  // Claude Code keeps its history in one of them.
constexpr size_t kMostFollowedLinks = 128;     // Each is a mount.

std::string toml_text(const Value& document) {
  std::string text;
  for (const auto& [key, value] : document.members())
    text += format("{} = {}\n", policies::to_toml(key), policies::to_toml(value));
  return text;
}

bool is_script_or_document(const std::string& path) {
  return is_among(path.substr(path.rfind('.') + 1), "md txt sh py js mjs ts");
}

class UserSettings {
 public:
  UserSettings(const Context& context, const AgentDefinition& agent, RunPlan& plan)
      : context_(context), caller_(context.caller), agent_(agent), plan_(plan) {
    const std::string workspace = caller_.expand(plan.policy.files.workspace.path);
    const std::string& inside = plan.policy.files.workspace.inside;
    names_ = {{"{project}", project_of(workspace, caller_)},
              {"{workspace}", inside.empty() ? workspace : caller_.expand(inside)}};
  }

  void run() {
    const AsCaller as_caller(caller_);
    for (const std::string& pattern : agent_.show) {
      for (const std::string& inside : matches_of(pattern)) show(inside);
    }
    for (const SettingsFile& file : agent_.settings) {
      std::vector<std::string> paths = matches_of(file.path);
      if (paths.empty() && !file.set.members().empty()) paths = {file.path};
      for (const std::string& inside : paths) {
        const auto is_it = [&](const std::string& pattern) {
          return fnmatch(pattern.c_str(), base_name(inside).c_str(), 0) == 0;
        };
        if (std::ranges::none_of(file.except, is_it)) copy(file, inside);
      }
    }
  }

 private:
  std::string on_host(const std::string& inside) const {
    for (const auto& [usual, moved] : agent_.moved) {
      const size_t slash = std::min(moved.find('/'), moved.size());
      const std::string top = environment_variable(moved.substr(0, slash).c_str());
      if (const auto rest = path_within(inside, usual); rest && top.starts_with('/'))
        return normal_path(join_path(top + moved.substr(slash), *rest));
    }
    return caller_.expand(inside);
  }

  bool may_take(const std::string& path) const {
    return faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) == 0 &&
           !is_within_tasks_reach(path, plan_.policy, caller_);
  }

  std::vector<std::string> matches_of(const std::string& pattern) const {
    const std::string folder = parent_path(pattern);
    std::vector<std::string> names = {base_name(pattern)};
    if (names[0].find_first_of("*?[") != std::string::npos) {
      const Fd directory(open(on_host(folder).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      names = directory ? list_directory(directory.get()) : std::vector<std::string>();
      std::erase_if(names, [&](const auto& name) {
        return fnmatch(base_name(pattern).c_str(), name.c_str(), FNM_PERIOD) != 0;
      });
    }
    std::vector<std::string> paths;
    for (const std::string& name : names) {
      if (may_take(on_host(join_path(folder, name)))) paths.push_back(join_path(folder, name));
    }
    return paths;
  }

  // A folder is an overlay, since agents write among their skills and plugins.
  void show(const std::string& inside) {
    const std::string path = on_host(inside);
    const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory) {
      plan_.policy.files.read_if_present.insert({path, inside});
      if (path.ends_with(".md")) show_imports(path);
      return;
    }
    plan_.policy.files.caches.insert({path, inside});
    follow_links(path, caller_.expand(inside), parent_path(path));
  }

  // Returns false unless the path is a script or a document of the home that is not shown yet.
  bool show_named(const std::string& named) {
    const std::string path = normal_path(caller_.expand(named));
    struct stat status{};
    if (!path_within(path, caller_.home) || is_shown(path) || links_ == kMostFollowedLinks ||
        !may_take(path) || stat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode) ||
        (!is_script_or_document(real_path(path)) && (status.st_mode & S_IXUSR) == 0))
      return false;
    ++links_;
    return plan_.policy.files.read_if_present.insert({path}).second;
  }

  void show_named_in(const Value& setting) {
    static const RE2 word(R"((?:~|\$HOME"?|\$\{HOME\}"?|\B)(/[^\s"'`;|&(){}]+))");
    const std::string text = to_json(setting);
    re2::StringPiece rest(text);
    for (std::string path; RE2::FindAndConsume(&rest, word, &path);) {
      if (path.ends_with('\\')) path.pop_back();
      if (!show_named(path)) show_named("~" + path);
    }
  }

  // Instructions take in another file as @PATH.
  void show_imports(const std::string& path) {
    static const RE2 import(R"((?:^|\s)@(\S+\.md))");
    const std::string text = read_if_present(AT_FDCWD, path, kLargestSettings).value_or("");
    re2::StringPiece rest(text);
    for (std::string named; RE2::FindAndConsume(&rest, import, &named);) {
      if (!named.starts_with('~') && !named.starts_with('/'))
        named = join_path(parent_path(path), named);
      if (show_named(named)) show_imports(caller_.expand(named));
    }
  }

  bool is_shown(const std::string& inside) const {
    const auto holds_it = [&](const std::string& pattern) {
      return fnmatch(caller_.expand(pattern).c_str(), inside.c_str(),
                     FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    };
    return std::ranges::any_of(agent_.show, holds_it);
  }

  // Skills and commands are often links into a repository of dotfiles, whole or a file at a time.
  // A cloned folder's links are someone else's, and the agent's own directory has its tokens.
  void follow_links(const std::string& path, const std::string& inside, const std::string& own,
                    bool is_top = true) {
    const Fd directory = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (faccessat(directory.get(), ".git", F_OK, AT_EACCESS) == 0) return;
    for (const std::string& name : list_directory(directory.get())) {
      const std::string entry = join_path(path, name);
      const mode_t type =
          status_at(directory.get(), name).value_or(decltype(status_of(0)){}).st_mode & S_IFMT;
      if (type == S_IFDIR && is_top && may_take(entry))
        follow_links(entry, join_path(inside, name), own, false);
      if (type != S_IFLNK || !may_take(entry) || links_ == kMostFollowedLinks) continue;
      const std::string real = real_path(entry);
      if (path_within(real, real_path(own)) || (!is_top && !is_script_or_document(real))) continue;
      const std::string target = normal_path(join_path(inside, read_link(directory.get(), name)));
      if (is_shown(target) || is_reserved_inside(target) ||
          path_within(real_path(caller_.home), real))
        continue;
      plan_.policy.files.read_if_present.insert({real, target});
      ++links_;
    }
  }

  Value read(const std::string& path) const try {
    if (!may_take(path)) return Object{};
    const std::string bytes = read_file(AT_FDCWD, path, kLargestSettings);
    const std::string_view text = policies::plain_text(bytes, path);
    if (trim(text).empty()) return Object{};
    return (path.ends_with(".toml") ? policies::parse_definition(text, path)
                                    : parse_lenient_json(text, path))
        .members();
  } catch (const Error& error) {
    context_.warn(error.at(format("warning: {} starts without {}", agent_.name, path)));
    return Object{};
  }

  void copy(const SettingsFile& file, const std::string& inside) {
    Value document = read(on_host(inside));
    if (file.keep) document = keeping_only(document, *file.keep, names_);
    for (const std::string& path : file.drop)
      document = changed_at(document, path, names_, [](const Value&) { return Value(); });
    for (const std::string& path : file.servers) {
      document = changed_at(document, path + "/*", names_, [&](const Value& server) {
        return prepare_mcp_server(server, context_, plan_);
      });
    }
    show_named_in(keeping_only(document, file.files, names_));
    std::vector<std::string> removed;
    document = overlaid(without_tokens(document, removed), file.set, names_);
    plan_.seeds[inside] =
        inside.ends_with(".toml") ? toml_text(document) : to_indented_json(document);
    if (!removed.empty())
      context_.notify(
          {format("left out of {}, as it may be secret: {}", inside,
                  join(std::set(removed.begin(), removed.end()), ", ")),
           "if the agent needs it, define a credential for its host, and add --credential",
           Notice::Show::kUnlessQuiet});
  }

  const Context& context_;
  const Caller& caller_;
  const AgentDefinition& agent_;
  RunPlan& plan_;
  KeyNames names_;
  size_t links_ = 0;
};

}  // namespace

void add_user_settings(const Context& context, const AgentDefinition& agent, RunPlan& plan) {
  UserSettings(context, agent, plan).run();
}

}  // namespace stockade::engine
