#include "supervisor/files/late_hider.h"

#include <algorithm>

#include "base/clock.h"
#include "base/glob.h"
#include "base/os/unprivileged.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/credential_shapes.h"
#include "store/files/git_index.h"
#include "supervisor/files/hidden.h"

namespace stockade::supervisor {
namespace {

bool matches_any(const std::vector<std::string>& patterns, const std::string& path) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, path); });
}

bool is_credential_of_git(const store::HostTree& host, const std::string& path) {
  const std::string name = base_name(path);
  if (path.find("/logs/") != std::string::npos) return policies::has_password(host.read(path));
  if (!host.status(join_path(parent_path(path), "HEAD"))) return false;
  const std::string text = policies::is_git_setting(name) ? host.read(path) : "";
  return (policies::is_git_credential_store(name) && !host.read(path).empty()) ||
         policies::without_credentials(text) != text;
}

bool is_untracked_credential(const store::HostTree& host, const std::string& path) {
  const std::optional<policies::CredentialTest> test =
      policies::credential_test_for(lower_case(base_name(path)), base_name(parent_path(path)));
  const std::string real = test ? host.real_path(path) : "";
  const std::optional<struct stat> status = real.empty() ? std::nullopt : host.status(real);
  return status && S_ISREG(status->st_mode) &&
         policies::passes(*test, [&](size_t limit) { return host.read(real, limit); }) &&
         store::tracked_among(host, parent_path(real), {real}).empty();
}

// Most files are ruled out by name, and so cost no process.
bool may_be_credential(const std::string& path, bool is_gits) {
  const std::string name = base_name(path);
  if (!is_gits)
    return policies::credential_test_for(lower_case(name), base_name(parent_path(path)))
        .has_value();
  return path.find("/logs/") != std::string::npos || policies::is_git_setting(name) ||
         policies::is_git_credential_store(name);
}

}  // namespace

LateHider::LateHider(const policies::FilePolicy& policy, const Grants& grants, const Caller& caller)
    : grants_(grants),
      caller_(caller),
      searched_at_(policy.credentials_searched_at.value_or(now_nanoseconds())),
      hides_credentials_(policy.credentials_searched_at && policy.image_folder.empty()) {
  const AsCaller as_caller(caller);
  const auto add = [&](std::vector<std::string>& list, const std::set<std::string>& patterns) {
    for (const std::string& text : patterns) {
      const std::string pattern = absolute_pattern(text, grants, caller);
      if (std::ranges::any_of(grants.list, [&](const Grant& grant) {
            return grant.is_frozen && may_match_in(pattern, grant.source);
          }))
        list.push_back(pattern);
    }
  };
  add(hide_, policy.hide);
  add(hide_, policy.hide_at_start);
  add(expose_, policy.expose);
}

bool LateHider::is_searched_for_credentials(const Grant& grant) const {
  return hides_credentials_ && grant.key == "files.workspace";
}

bool LateHider::may_hide_in(const Grant& grant) const {
  return !hide_.empty() || is_searched_for_credentials(grant);
}

bool LateHider::is_exposed(std::string path) const {
  while (path != "/" && !matches_any(expose_, path)) path = parent_path(path);
  return path != "/";
}

bool LateHider::hides(const Grant& grant, const std::string& path, bool is_recent) {
  const std::string whole = join_path(grant.source, path);
  if (matches_any(hide_, whole)) return true;
  if (!is_recent || !is_searched_for_credentials(grant) || is_exposed(whole)) return false;
  const std::vector<std::string_view> names = split(path, '/');
  if (std::ranges::any_of(names, policies::is_package_directory)) return false;
  // A grant of the workspace that lies outside it is the repository of a linked worktree.
  const bool is_gits =
      std::ranges::count(names, ".git") > 0 || !path_within(grant.source, grants_.workspace_source);
  const auto judge = [&] {
    const store::HostTree host;
    return (is_gits ? is_credential_of_git : is_untracked_credential)(host, whole) ? "1" : "";
  };
  if (!may_be_credential(whole, is_gits) || run_unprivileged(caller_, {}, 1, judge).empty())
    return false;
  warnings_.push_back(
      format("{} became a credential file while the task started, and was hidden from it; "
             "--expose PATTERN shows it",
             as_utf8(whole)));
  return true;
}

}  // namespace stockade::supervisor
