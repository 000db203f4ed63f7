#include "supervisor/files/private.h"

#include "base/error.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/system_paths.h"
#include "supervisor/files/hidden.h"

namespace stockade::supervisor {
namespace {

using Visit = std::function<void(const std::string& path, const struct stat&)>;

void visit_all(const std::string& path, const Visit& visit) {
  const Fd top = open_at(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
  const struct stat status = status_of(top.get());
  visit(path, status);
  if (S_ISDIR(status.st_mode))
    walk_tree(top.get(),
              [&](const Entry& entry) { visit(join_path(path, entry.path), entry.status); });
}

// What a link in a private directory leads to is private too.
void add_link_targets(HiddenPaths& on_host) {
  std::vector<std::string> unvisited;
  for (const auto& [top, extent] : on_host) unvisited.push_back(top);
  while (!unvisited.empty()) {
    const std::string top = std::move(unvisited.back());
    unvisited.pop_back();
    visit_all(top, [&](const std::string& path, const struct stat& status) {
      const std::string target = S_ISLNK(status.st_mode) ? real_path(path) : "";
      if (target.empty() || is_hidden(on_host, target)) return;
      on_host[target] = Hide::kWhole;
      unvisited.push_back(target);
    });
  }
}

// The grants are searched only if some private file has a second name.
void add_hard_links(HiddenPaths& on_host, const Grants& grants) {
  std::set<std::pair<dev_t, ino_t>> linked;
  for (const auto& [top, extent] : on_host) {
    visit_all(top, [&](const std::string&, const struct stat& status) {
      if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        linked.emplace(status.st_dev, status.st_ino);
    });
  }
  if (linked.empty()) return;
  for (const Grant& grant : grants.list) {
    if (grant.key == kVolumesKey || grant.needs_overlay()) continue;
    visit_all(grant.source, [&](const std::string& path, const struct stat& status) {
      if (linked.contains({status.st_dev, status.st_ino})) on_host[path] = Hide::kWhole;
    });
  }
}

PrivatePaths search(const policies::FilePolicy& policy, const Grants& grants,
                    const HiddenPaths& hidden, const Caller& caller) {
  const AsCaller as_caller(caller);
  const std::string& base =
      grants.workspace_source.empty() ? caller.directory : grants.workspace_source;
  HiddenPaths on_host;
  std::vector<std::string> unmatched;
  for (const std::string& pattern : policy.private_paths) {
    const HiddenPaths matches = expand_hidden(pattern, base, caller);
    if (matches.empty()) unmatched.push_back(pattern);
    for (const auto& [path, extent] : matches) {
      if (!S_ISLNK(status_at(AT_FDCWD, path).value().st_mode)) on_host[path] = Hide::kWhole;
    }
  }
  add_link_targets(on_host);
  add_hard_links(on_host, grants);

  std::set<std::string> inside;
  const auto add_within = [&](const std::string& source, const std::string& target) {
    if (is_hidden(on_host, source)) inside.insert(target);
    for (const auto& [path, extent] : hidden_within(on_host, source)) {
      if (!is_hidden(hidden, join_path(source, path))) inside.insert(join_path(target, path));
    }
  };
  for (const Grant& grant : grants.list) add_within(grant.source, grant.target);
  for (const char* name : kSystemDirectories)
    add_within(join_path("/", name), join_path("/", name));
  add_within("/etc", "/etc");
  return {std::move(inside), std::move(on_host), std::move(unmatched)};
}

}  // namespace

PrivatePaths find_private_paths(const policies::FilePolicy& policy, const Grants& grants,
                                const HiddenPaths& hidden, const Caller& caller) {
  if (policy.private_paths.empty()) return {};
  try {
    return from_plain<PrivatePaths>(
        in_child([&] { return to_plain(search(policy, grants, hidden, caller)); }));
  } catch (const Error& error) {
    throw error.at("files.private");
  }
}

}  // namespace stockade::supervisor
