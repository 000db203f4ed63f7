#include "engine/policy/lints.h"

#include <fcntl.h>

#include <algorithm>

#include "base/console.h"
#include "base/glob.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/shebang.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

bool has_match(const std::string& directory, std::string_view pattern) {
  const Fd opened(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return opened && std::ranges::any_of(list_directory(opened.get()), [&](const std::string& name) {
           return matches(pattern, name);
         });
}

}  // namespace

std::vector<Error> slips_in_patterns(const policies::Policy& policy, const Caller& caller) {
  std::vector<Error> slips;
  for (const auto* patterns :
       {&policy.files.hide, &policy.files.hide_at_start, &policy.files.private_paths}) {
    for (const std::string& pattern : *patterns) {
      if (!pattern.starts_with('/')) continue;
      const AsCaller as_caller(caller);
      const std::string first = pattern.substr(1, pattern.find('/', 1) - 1);
      if (!has_match("/", first) && has_match(caller.expand(policy.files.workspace.path), first))
        slips.emplace_back(format("{} matches nothing: it starts at the host's root", pattern),
                           format("for the workspace's, write {}", pattern.substr(1)));
    }
  }
  return slips;
}

std::vector<Error> slips_in_folder(const Folder& folder) {
  std::vector<Error> slips;
  std::set<std::string> directories;
  for (const auto& [path, file] : folder.files) {
    if (const auto fault = crlf_fault(path, file.bytes); fault && file.is_executable)
      slips.push_back(*fault);
    if (const size_t slash = path.find('/'); slash != std::string::npos)
      directories.insert(path.substr(0, slash));
  }
  if (directories.contains("checks")) return slips;
  for (const std::string& name : directories) {
    if (is_among(lower_case(name), "checks check"))
      slips.emplace_back(format("the agent can read {}/; only checks/ is kept from it", name),
                         "rename it");
  }
  return slips;
}

void warn_of(const std::vector<Error>& slips) {
  for (const Error& slip : slips) tell(format("warning: {}", slip.what()), slip.cure());
}

}  // namespace stockade::engine
