#include "engine/policy/resolve.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/text.h"
#include "engine/run/project.h"
#include "policies/document.h"
#include "policies/keys.h"
#include "policies/loader.h"

namespace stockade::engine {
namespace {

void apply_setting(policies::Policy& policy, const policies::PolicyChoice::Setting& setting) {
  const policies::Key* known = policies::find_key(setting.key);
  if (!known) throw Error(format("a policy has no key {}", setting.key));
  const policies::Key& key = *known;
  const std::string& text = setting.text;
  const std::string origin(key.flag);
  if (!key.flag_means.empty()) return policies::set_key(policy, key, key.flag_means, origin);
  if (key.binding.shape == policies::Key::Shape::kSwitch) {
    if (text != "true" && text != "false") throw Error(origin + " takes no value", "leave it off");
    return policies::set_key(policy, key, text == "true", origin);
  }
  if (key.binding.shape != policies::Key::Shape::kTable)
    return policies::set_key(policy, key, text, origin);

  const size_t equals = text.find('=');
  if (equals != std::string::npos) {
    return policies::set_key(policy, key, Object{{text.substr(0, equals), text.substr(equals + 1)}},
                             origin);
  }
  if (key.name != "process.env")
    throw Error(format("{}: \"{}\" has no =", origin, text), format("write {}", key.placeholder));
  // A bare name passes on the caller's variable, which must win over a value in a file.
  policy.process.env.erase(text);
  policies::set_key(policy, *policies::find_key("process.pass_env"), text, origin);
}

}  // namespace

policies::Policy resolve_policy(const policies::PolicyChoice& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base) {
  const AsCaller as_caller(caller);
  policies::Policy policy = base.value_or(policies::Policy());
  policies::PolicyLoader loader(policy, caller.home);
  if (choice.documents.empty() && choice.files.empty() && !base) loader.load("default");
  for (const auto& [name, document] : choice.documents) loader.load_document(document, name);
  for (const std::string& file : choice.files) loader.load(file);
  for (const auto& setting : choice.settings) apply_setting(policy, setting);
  widen_workspace_to_repository(policy, caller);
  policies::check_consistency(policy);
  return policy;
}

std::vector<Error> missing_paths(const policies::Policy& policy, const Caller& caller) {
  const AsCaller as_caller(caller);
  std::vector<Error> errors;
  const auto look_for = [&](const policies::PathGrant& grant) {
    const std::string path = caller.expand(grant.path);
    struct stat status{};
    if (grant.origin.empty() || stat(path.c_str(), &status) == 0) return;
    const Error error = Error::from_errno(errno, "find " + path);
    errors.push_back(error.at(grant.origin).with_cure("correct the path, or make it first"));
  };
  const policies::FilePolicy& files = policy.files;
  if (files.mode != policies::WorkspaceMode::kNone) look_for(files.workspace);
  for (const auto* grants : {&files.read, &files.write, &files.copy}) {
    for (const policies::PathGrant& grant : *grants) look_for(grant);
  }
  return errors;
}

}  // namespace stockade::engine
