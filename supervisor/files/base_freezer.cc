#include "supervisor/files/base_freezer.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::supervisor {

BaseFreezer::BaseFreezer(Settings settings, const policies::FilePolicy& policy,
                         const Grants& grants)
    : settings_(std::move(settings)), grants_(grants), began_(now_nanoseconds()) {
  if (policy.hide.empty() && policy.hide_at_start.empty()) return;
  const Caller& caller = settings_.reader;
  const Caller anchor{
      .home = as_pattern(real_path(caller.home)),
      .directory =
          as_pattern(grants.workspace_source.empty() ? caller.directory : grants.workspace_source)};
  for (const auto* list : {&policy.hide, &policy.hide_at_start}) {
    for (const std::string& pattern : *list) patterns_.push_back(anchor.expand(pattern));
  }
}

store::Layers BaseFreezer::freeze(const Grant& grant, HiddenPaths& hidden,
                                  const std::map<std::string, std::string>& substitutes) {
  store::Source source{.directory = grant.fd.get(),
                       .reader = settings_.reader,
                       .hidden = hidden,
                       .hidden_at = began_,
                       .substitutes = substitutes};
  // Most patterns are about other directories, and every new file would be matched against each.
  std::vector<std::string> patterns = patterns_;
  std::erase_if(patterns, [&](const std::string& pattern) {
    const std::string fixed = parent_path(pattern.substr(0, pattern.find_first_of("*?[\\")));
    return !path_within(fixed, grant.source) && !path_within(grant.source, fixed);
  });
  if (!patterns.empty()) {
    source.hides = [&](const std::string& path) {
      const std::string whole = join_path(grant.source, path);
      return std::ranges::any_of(patterns, [&](const auto& one) { return matches(one, whole); });
    };
  }
  for (const Grant& other : grants_.list) {
    const std::string rest = path_within(other.target, grant.target).value_or("");
    if (!rest.empty()) source.covered.insert(rest);
  }
  const store::ProjectBase& base =
      bases_.emplace_back(settings_.state, grant.source, settings_.reader, settings_.privileged);
  store::ProjectBase::Frozen frozen =
      base.freeze(source, settings_.holder, [&](uint64_t done, uint64_t total) {
        if (settings_.progress) settings_.progress(grant.source, done, total);
      });
  hidden.merge(frozen.newly_hidden);
  for (const std::string& path : frozen.unsettled) {
    warnings_.push_back(
        format("{} kept changing while it was copied, so the task's copy may be torn",
               as_utf8(join_path(grant.source, path))));
  }
  return std::move(frozen.layers);
}

store::Layers BaseFreezer::inherit(const store::Layers& base, const HiddenPaths& hidden,
                                   const std::map<std::string, std::string>& substitutes) const {
  return store::hide_in_base(store::LayerStore(settings_.state), base, hidden, substitutes,
                             settings_.privileged, settings_.holder);
}

}  // namespace stockade::supervisor
