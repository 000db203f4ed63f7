#include "engine/agents/user_settings.h"

#include <fnmatch.h>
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
      return;
    }
    plan_.policy.files.caches.insert({path, inside});
    follow_links(directory.get(), path, caller_.expand(inside), 2);
  }

  // Skills and commands are often links into a repository of dotfiles.
  void follow_links(int directory, const std::string& path, const std::string& inside, int depth) {
    for (const std::string& name : list_directory(directory)) {
      const std::string entry = join_path(path, name);
      const mode_t type =
          status_at(directory, name).value_or(decltype(status_of(0)){}).st_mode & S_IFMT;
      if (type == S_IFDIR && depth > 1 && name != ".git" && may_take(entry))
        follow_links(open_at(directory, name, O_RDONLY | O_DIRECTORY).get(), entry,
                     join_path(inside, name), depth - 1);
      if (type != S_IFLNK || !may_take(entry) || links_ == kMostFollowedLinks) continue;
      const std::string real = real_path(entry);
      const std::string target = normal_path(join_path(inside, read_link(directory, name)));
      const auto holds_it = [&](const policies::PathGrant& grant) {
        return path_within(target, caller_.expand(grant.inside.empty() ? grant.path : grant.inside))
            .has_value();
      };
      const bool is_shown =
          std::ranges::any_of(plan_.policy.files.caches, holds_it) ||
          std::ranges::any_of(agent_.show, [&](const auto& one) { return holds_it({one}); });
      if (is_shown || is_reserved_inside(target) || path_within(real_path(caller_.home), real))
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
    std::vector<std::string> removed;
    document = overlaid(without_tokens(document, removed), file.set, names_);
    plan_.seeds[inside] =
        inside.ends_with(".toml") ? toml_text(document) : to_indented_json(document);
    if (!removed.empty())
      context_.notify(
          {format("{} in {} may be secret, and stays outside",
                  join(std::set(removed.begin(), removed.end()), ", "), inside),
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
