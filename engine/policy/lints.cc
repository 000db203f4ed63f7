#include "engine/policy/lints.h"

#include <fcntl.h>

#include <algorithm>
#include <iterator>

#include "base/glob.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/shebang.h"
#include "base/text.h"
#include "engine/policy/resolve.h"
#include "policies/network/access.h"

namespace stockade::engine {
namespace {

bool has_match(const std::string& directory, std::string_view pattern) {
  const Fd opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return opened && std::ranges::any_of(list_directory(opened.get()), [&](const std::string& name) {
           return matches(pattern, name);
         });
}

}  // namespace

std::vector<Error> lint_policy(const policies::Policy& policy, const Caller& caller) {
  std::vector<Error> lints = missing_paths(policy, caller);
  // The hosts that a credential or a provider grants are known only where the policy is run.
  if (policy.credentials.empty() && policy.providers.empty() &&
      policy.providers_if_present.empty()) {
    for (const std::string& doubt :
         policies::Access(policy, policies::NetworkConfig()).network_warnings(policy))
      lints.emplace_back(doubt);
  }
  std::ranges::move(lint_patterns(policy, caller), std::back_inserter(lints));
  return lints;
}

std::vector<Error> lint_patterns(const policies::Policy& policy, const Caller& caller) {
  std::vector<Error> lints;
  for (const auto* patterns :
       {&policy.files.hide, &policy.files.hide_at_start, &policy.files.private_paths}) {
    for (const std::string& pattern : *patterns) {
      if (!pattern.starts_with('/')) continue;
      const AsCaller as_caller(caller);
      const std::string first = pattern.substr(1, pattern.find('/', 1) - 1);
      if (!has_match("/", first) && has_match(caller.expand(policy.files.workspace.path), first))
        lints.emplace_back(format("{} matches nothing: it starts at the host's root", pattern),
                           format("for the workspace's, write {}", pattern.substr(1)));
    }
  }
  return lints;
}

std::vector<Error> lint_harness_folder(const Folder& folder) {
  std::vector<Error> lints;
  std::set<std::string> directories;
  for (const auto& [path, file] : folder.files) {
    if (const auto fault = crlf_fault(path, file.bytes); fault && file.is_executable)
      lints.push_back(*fault);
    if (const size_t slash = path.find('/'); slash != std::string::npos)
      directories.insert(path.substr(0, slash));
  }
  if (directories.contains("checks")) return lints;
  for (const std::string& name : directories) {
    if (is_among(lower_case(name), "checks check"))
      lints.emplace_back(format("the agent can read {}/; only checks/ is kept from it", name),
                         "rename it");
  }
  return lints;
}

std::vector<Error> lint_scripts(const Value& agent) {
  std::vector<std::string> words = agent["command"].texts();
  for (const char* kind : {"typed_tools", "mcp"}) {
    for (const Value::Member& table : agent[kind].members())
      std::ranges::copy(table.value["command"].texts(), std::back_inserter(words));
  }
  std::vector<Error> lints;
  for (const std::string& word : words) {
    // Reading the harness has made an absolute path of each word that names a file of its folder.
    if (word.starts_with('/') || word.find(' ') != std::string::npos) continue;
    if (word.starts_with("./") || word.ends_with(".py") || word.ends_with(".sh") ||
        word.ends_with(".js"))
      lints.emplace_back(format("the folder has no {}, so the workspace must", word));
  }
  return lints;
}

void report_lints(const Context& context, const std::vector<Error>& lints) {
  for (const Error& lint : lints)
    context.notify({format("warning: {}", lint.what()), lint.cure(), Notice::Show::kUnlessQuiet});
}

}  // namespace stockade::engine
