// Narrows each grant of a path to what was used of it.

#include <algorithm>

#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/audit/learn/draft.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostPaths = 24;  // For each grant. Each path is a mount, and a line to review.

// The used paths, relative to a grant. "" is the grant itself.
struct Used {
  std::set<std::string> read;
  std::set<std::string> changed;
  bool has_programs = false;

  bool is_empty() const { return read.empty() && changed.empty(); }
};

std::string common_parent(const std::set<std::string>& paths) {
  std::string top = *paths.begin();
  for (const std::string& path : paths) {
    while (!top.empty() && !path_within(path, top)) top = parent_path(top);
  }
  return top;
}

bool lies_within(const std::string& path, const std::string& top) {
  return top.empty() || path_within(path, top);
}

class GrantNarrower {
 public:
  explicit GrantNarrower(PolicyDraft& draft)
      : caller_(draft.caller), files_(draft.policy.files), volumes_(draft.volumes) {
    for (const auto* grants :
         {&files_.read, &files_.read_if_present, &files_.copy, &files_.write, &files_.volumes}) {
      for (const policies::PathGrant& grant : *grants) used_[target_of(grant)];
    }
    workspace_ = draft.trails.front().definition().workspace_target;
    if (!workspace_.empty()) used_[workspace_];
    const Caller inside{.home = caller_.home,
                        .directory = workspace_.empty() ? caller_.home : workspace_};
    add({.kind = Finding::Kind::kFile,
         .access = store::use::kRead,
         .subject = inside.expand(draft.policy.process.cwd)},
        workspace_);
    for (const Trail& trail : draft.trails) {
      unwatched_.merge(trail.unwatched());
      for (const Trail::Run& run : trail.runs()) saw_sockets_ = saw_sockets_ && run.holds_calls;
      for (const Finding& finding : trail.findings()) {
        if (finding.kind == Finding::Kind::kFile) add(finding, trail.definition().workspace_target);
      }
    }
  }

  void narrow() {
    const policies::FilePolicy had = files_;
    files_.read = files_.read_if_present = files_.write = {};
    for (const auto grants : {&policies::FilePolicy::read, &policies::FilePolicy::read_if_present,
                              &policies::FilePolicy::write}) {
      for (const policies::PathGrant& grant : had.*grants) {
        if (!was_observed(grant) || is_special(grant)) {
          (files_.*grants).insert(grant);
        } else if (grants == &policies::FilePolicy::write) {
          keep_writes(grant);
        } else {
          keep_reads(grant, use_of(grant).read, files_.*grants);
        }
      }
    }
    std::erase_if(files_.volumes, [&](const policies::PathGrant& grant) {
      return was_observed(grant) && use_of(grant).is_empty() &&
             sockets_in(join_path(volumes_, grant.path)).empty();
    });
    std::erase_if(files_.copy, [&](const policies::PathGrant& grant) {
      return was_observed(grant) && use_of(grant).is_empty();
    });
  }

  bool has_unobserved_grants() const { return unwatched_.size() > unwatched_.count("/"); }

  bool has_changed_workspace() const {
    return !workspace_.empty() && !used_.at(workspace_).changed.empty();
  }

 private:
  std::string target_of(const policies::PathGrant& grant) const {
    return HomeLinks(caller_.home)
        .resolve(caller_.expand(grant.inside.empty() ? grant.path : grant.inside));
  }
  const Used& use_of(const policies::PathGrant& grant) const { return used_.at(target_of(grant)); }

  // An unwatched "/" stands for an image. Grants are mounted on top of it, and are still watched.
  bool was_observed(const policies::PathGrant& grant) const {
    return std::ranges::none_of(unwatched_, [&](const std::string& path) {
      return path != "/" && path_within(path, target_of(grant));
    });
  }

  // The use of a device, a pipe or a socket leaves no trace.
  bool is_special(const policies::PathGrant& grant) const {
    struct stat status{};
    return stat(caller_.expand(grant.path).c_str(), &status) == 0 && !S_ISDIR(status.st_mode) &&
           !S_ISREG(status.st_mode);
  }

  // Returns the sockets that the task may have used unseen. Only a run whose system calls were
  // intercepted shows a connection to a socket.
  std::set<std::string> sockets_in(const std::string& source) const {
    if (saw_sockets_) return {};
    std::set<std::string> sockets;
    try {
      const Fd top = open_if_present(AT_FDCWD, source, O_PATH);
      if (!top || !S_ISDIR(status_of(top.get()).st_mode)) return {};
      walk_tree(top.get(), [&](const Entry& entry) {
        if (S_ISSOCK(entry.status.st_mode)) sockets.insert(entry.path);
      });
    } catch (const Error&) {
      return {""};
    }
    return sockets;
  }

  void add(const Finding& file, const std::string& task_workspace) {
    auto holder = std::find_if(used_.rbegin(), used_.rend(), [&](const auto& top) {
      return path_within(file.subject, top.first).has_value();
    });
    const bool is_change = (file.access & (store::use::kWrite | store::use::kDelete)) != 0;
    if (holder == used_.rend()) {
      if (is_change && !task_workspace.empty() && path_within(file.subject, task_workspace))
        used_[workspace_].changed.emplace();
      return;
    }
    Used& used = holder->second;
    std::set<std::string>& paths = is_change ? used.changed : used.read;
    paths.insert(*path_within(file.subject, holder->first));
    used.has_programs = used.has_programs || (file.access & store::use::kExec);
  }

  // Returns `path`, or the nearest directory above it, that exists and that a policy can name.
  std::string grantable(const policies::PathGrant& grant, std::string path) const {
    const auto is_fit = [&] {
      return as_utf8(path) == path && path.find(':') == std::string::npos &&
             !real_path(join_path(caller_.expand(grant.path), path)).empty();
    };
    while (!path.empty() && !is_fit()) path = parent_path(path);
    return path;
  }

  static policies::PathGrant part_of(const policies::PathGrant& grant, const std::string& path) {
    return {join_path(grant.path, path), grant.inside.empty() ? "" : join_path(grant.inside, path)};
  }

  // Adds the directory of each link that leads to one of `paths`. The audit has paths with their
  // links resolved, and a link can be granted only with its directory.
  std::set<std::string> with_links(const policies::PathGrant& grant,
                                   std::set<std::string> paths) const {
    const std::string source = real_path(caller_.expand(grant.path));
    std::set<std::string> holders;
    try {
      walk_tree(open_at(AT_FDCWD, source, O_PATH | O_DIRECTORY).get(), [&](const Entry& entry) {
        if (!S_ISLNK(entry.status.st_mode)) return;
        const std::optional<std::string> target =
            path_within(real_path(join_path(source, entry.path)), source);
        if (target && std::ranges::any_of(paths, [&](const std::string& path) {
              return lies_within(path, *target);
            }))
          holders.insert(parent_path(entry.path));
      });
    } catch (const Error&) {
      return {""};
    }
    paths.merge(holders);
    return paths;
  }

  // A grant from which a program ran is kept whole. A program finds its other files with stat,
  // which the audit does not see.
  void keep_reads(const policies::PathGrant& grant, const std::set<std::string>& read,
                  std::set<policies::PathGrant>& kept) const {
    if (read.empty()) return;
    if (use_of(grant).has_programs || read.contains("")) {
      kept.insert(grant);
      return;
    }
    std::set<std::string> tops;
    for (const std::string& path :
         with_links(grant, read.size() > 100 * kMostPaths ? std::set{common_parent(read)} : read)) {
      const std::string top = grantable(grant, path);
      std::erase_if(tops, [&](const std::string& other) { return lies_within(other, top); });
      if (std::ranges::none_of(tops,
                               [&](const std::string& other) { return lies_within(top, other); }))
        tops.insert(top);
    }
    for (const std::string& top : tops.size() > kMostPaths ? std::set{common_parent(tops)} : tops)
      kept.insert(part_of(grant, top));
  }

  void keep_writes(const policies::PathGrant& grant) {
    Used used = use_of(grant);
    used.changed.merge(sockets_in(caller_.expand(grant.path)));
    if (!used.changed.empty()) {
      std::set<std::string> parents;
      for (const std::string& path : used.changed) parents.insert(parent_path(path));
      const std::string top =
          grantable(grant, common_parent(with_links(grant, {common_parent(parents)})));
      files_.write.insert(part_of(grant, top));
      std::erase_if(used.read, [&](const std::string& path) { return lies_within(path, top); });
    }
    keep_reads(grant, used.read, files_.read);
  }

  const Caller& caller_;
  policies::FilePolicy& files_;
  std::string volumes_;
  std::string workspace_;
  std::map<std::string, Used> used_;  // By each grant's path in the sandbox.
  std::set<std::string> unwatched_;
  bool saw_sockets_ = true;
};

}  // namespace

void narrow_files(PolicyDraft& draft) {
  const bool is_known = std::ranges::all_of(
      draft.trails, [](const Trail& trail) { return trail.has_files() && trail.losses().empty(); });
  for (const char* key :
       {"files.read", "files.read_if_present", "files.write", "files.copy", "files.volumes"})
    draft.reasons[key] =
        is_known
            ? "What was used. A path that was only looked at, and never opened, is not among them."
            : "As granted, since the audit does not have every file.";
  if (!is_known) return;
  const AsCaller as_caller(draft.caller);
  GrantNarrower narrower(draft);
  narrower.narrow();
  for (const char* key : {"files.read", "files.read_if_present", "files.copy"}) {
    if (narrower.has_unobserved_grants())
      draft.reasons[key] += " A grant whose reads the audit lacks is as granted.";
  }
  const bool has_changes = std::ranges::any_of(draft.trails, [](const Trail& trail) {
    return trail.changes() > 0 || !trail.definition().checks.empty();
  });
  policies::WorkspaceMode& mode = draft.policy.files.mode;
  // Only copy mode has a change list, and only a change list shows a chmod.
  if (mode != policies::WorkspaceMode::kCopy || has_changes || narrower.has_changed_workspace())
    return;
  mode = policies::WorkspaceMode::kReadOnly;
  draft.reasons["files.mode"] = "Nothing in the workspace was written.";
}

}  // namespace stockade::engine
