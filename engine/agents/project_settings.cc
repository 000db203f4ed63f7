#include "engine/agents/project_settings.h"

#include <sys/file.h>

#include <algorithm>

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/agents/documents.h"
#include "engine/policy/resolve.h"
#include "engine/run/project.h"
#include "engine/tasks/tasks.h"
#include "policies/config.h"
#include "policies/document.h"
#include "policies/keys.h"
#include "policies/shipped.h"
#include "policies/syntax.h"
#include "policies/toml_editor.h"

namespace stockade::engine {
namespace {

bool names_project(const std::string& written, const std::string& project, const Caller& caller) {
  if (!written.starts_with('/') && !written.starts_with('~')) return false;
  const std::string path = caller.expand(written);
  return path == project || project_of(path, caller) == project;
}

Value with_key(const std::string& key, Value value) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) return Object{{key, std::move(value)}};
  return Object{{key.substr(0, dot), with_key(key.substr(dot + 1), std::move(value))}};
}

// The settings will be read in other working directories, so each path is made absolute.
Value document_to_save(const policies::PolicyChoice& choice, const Caller& caller) {
  policies::Policy policy =
      resolve_policy({.settings = choice.settings}, caller, policies::Policy());
  policies::FilePolicy& files = policy.files;
  for (auto* grants :
       {&files.read, &files.read_if_present, &files.write, &files.copy, &files.caches}) {
    for (policies::PathGrant grant : std::exchange(*grants, {})) {
      if (!grant.path.starts_with('~')) grant.path = caller.expand(grant.path);
      grants->insert(grant);
    }
  }
  policy.network.allow.clear();
  Value document = policies::canonical_document(policy);
  const auto add = [&](const std::string& key, Value value) {
    document = overlaid(document, with_key(key, std::move(value)), {}, true);
  };
  for (const auto& [name, text] : choice.settings) {
    if (name == "files.workspace")
      throw Error("--save: the workspace says which project this is", "leave out --workspace");
    const policies::Key::Binding& binding = policies::find_key(name)->binding;
    if (name == "network.allow") add(name, Value::Array{text});
    // The canonical form leaves out a default, which an agent's own policy may have changed.
    if (binding.shape == policies::Key::Shape::kValue) add(name, binding.get(policy));
  }
  for (const std::string& file : choice.files) {
    const bool is_shipped =
        std::ranges::count(policies::shipped_policies(), file, &policies::ShippedPolicy::name) > 0;
    add("extends", Value::Array{is_shipped ? file : caller.expand(file)});
  }
  return document;
}

}  // namespace

std::vector<policies::PolicyChoice::Document> project_policies(const Context& context,
                                                               const std::string& directory) {
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  const std::string project = project_of(directory, context.caller);
  std::vector<policies::PolicyChoice::Document> documents = {{config.path, config.defaults}};
  for (const auto& [written, table] : config.projects.members()) {
    if (names_project(written, project, context.caller)) documents.push_back({config.path, table});
  }
  return documents;
}

std::string save_for_project(const Context& context, const std::string& directory,
                             const policies::PolicyChoice& choice) {
  for (const std::string& file : choice.files) {
    const std::string real = real_path(context.caller.expand(file));
    if (path_within(real, real_path(directory)) ||
        path_within(real, project_of(directory, context.caller)))
      throw Error(format("--save: {} is in the project, where an agent could edit it", file),
                  "move it beside config.toml");
  }
  const Value added = document_to_save(choice, context.caller);
  make_directories(context.home.config, S_IRWXU);
  const Fd held = open_at(AT_FDCWD, context.home.config, O_RDONLY | O_DIRECTORY);
  lock(held.get(), LOCK_EX);
  const policies::Config config = policies::Config::load(context.home.config);
  std::string key = project_of(directory, context.caller);
  for (const auto& [written, table] : config.projects.members()) {
    if (names_project(written, project_of(directory, context.caller), context.caller))
      key = written;
  }
  // The file may be a link into a repository of dotfiles.
  const std::string path = real_path(config.path).empty() ? config.path : real_path(config.path);
  const std::string text = read_if_present(AT_FDCWD, path).value_or("");
  const Value wanted = overlaid(policies::parse_definition(text, path),
                                Object{{"projects", Object{{key, added}}}}, {}, true);
  const std::optional<struct stat> status = status_at(AT_FDCWD, path);
  replace_file(open_at(AT_FDCWD, parent_path(path), O_PATH).get(), base_name(path),
               policies::rewritten_toml(text, wanted, path),
               status ? status->st_mode & 0777 : 0600);
  return config.path;
}

void save_for_task(const Context& context, const std::string& task,
                   const policies::PolicyChoice& choice) {
  const store::Definition definition = Tasks(context).find(task).definition();
  save_for_project(context,
                   definition.workspace_source.empty() ? definition.caller.directory
                                                       : definition.workspace_source,
                   choice);
}

bool can_be_saved(const protocol::Question& question) {
  return is_among(question.kind, "host registries");
}

void save_answer(const Context& context, const protocol::Question& question) {
  if (!can_be_saved(question))
    throw Error(format("the request {} is for one time only", question.id), "leave off --always");
  policies::PolicyChoice choice;
  choice.set(question.kind == "host" ? "network.allow" : "network.registries", question.target);
  save_for_task(context, question.task, choice);
}

}  // namespace stockade::engine
