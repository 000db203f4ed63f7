#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/public_config.h"
#include "base/os/system_links.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"
#include "engine/policy/explain.h"
#include "engine/run/credential_files.h"

namespace stockade::engine {
namespace {

// A file or directory that the task has at `inside`. Of those that hold a path, the deepest
// decides.
struct VisiblePlace {
  std::string inside;
  std::string source;  // The path on the host, or empty if the sandbox makes its own.
  std::string rule;
  policies::Decision::Verdict verdict = policies::Decision::Verdict::kAllow;
};

void add_what_every_task_has(std::vector<VisiblePlace>& shown, const std::string& path,
                             const Caller& caller, bool has_callers_path) {
  const auto add_system = [&](const std::string& place) {
    shown.push_back({place, place, "a system path: read-only, if everyone may read it"});
  };
  for (const char* name : kSystemDirectories) add_system(join_path("/", name));
  for (const char* name : kEtcEntries) add_system(join_path("/etc", name));
  for (const std::string_view prefix : kEtcPrefixes) {
    if (path.starts_with(format("/etc/{}", prefix))) add_system(path);
  }
  const auto add_settings = [&](const std::string& place) {
    shown.push_back({place, place, "a tool's settings: copied, if public and free of credentials"});
  };
  const SystemLinks links = SystemLinks::find();
  if (!is_credential_store(base_name(path))) {
    for (const std::string_view name : split(kToolSettings, ' '))
      add_settings(join_path("/etc", name));
    for (const std::string& name : links.etc) {
      const std::string place = join_path("/etc", name);
      if (std::ranges::count(shown, place, &VisiblePlace::inside) == 0) add_settings(place);
    }
    for (const std::string& name : has_callers_path ? links.opt : std::set<std::string>())
      add_system(join_path("/opt", name));
  }
  for (const std::string_view place :
       split("/proc /sys /dev /tmp /var/tmp /etc/passwd /etc/group /etc/hosts /etc/hostname "
             "/etc/resolv.conf /etc/nsswitch.conf /etc/mtab",
             ' '))
    shown.push_back({std::string(place), "", "the task has its own; the host's is not shown",
                     path == place || path.starts_with("/proc") || path.starts_with("/sys")
                         ? policies::Decision::Verdict::kAllow
                         : policies::Decision::Verdict::kDeny});
  for (const std::string_view name : split("null zero full random urandom tty", ' '))
    shown.push_back({join_path("/dev", name), "", "a device that every task has"});
  shown.push_back({caller.home, "", "the task's home is its own, and starts empty",
                   policies::Decision::Verdict::kDeny});
}

void add_grants(std::vector<VisiblePlace>& shown, const policies::FilePolicy& files,
                const Caller& caller) {
  const auto add = [&](const policies::PathGrant& grant, const char* key, const char* effect) {
    const std::string source = caller.expand(grant.path);
    shown.push_back({grant.inside.empty() ? source : caller.expand(grant.inside), source,
                     format("{} shows {}: {}", key, grant.path, effect)});
  };
  constexpr std::array kModes = {"a private copy, which apply merges", "writable in place",
                                 "read-only"};
  if (files.mode != policies::WorkspaceMode::kNone)
    add(files.workspace, "files.workspace", kModes.at(static_cast<size_t>(files.mode)));
  for (const policies::PathGrant& grant : files.caches)
    add(grant, "files.caches", "a private overlay");
  for (const policies::PathGrant& grant : files.read_if_present)
    add(grant, "files.read_if_present", "read-only");
  for (const policies::PathGrant& grant : files.read) add(grant, "files.read", "read-only");
  for (const policies::PathGrant& grant : files.copy) add(grant, "files.copy", "a private copy");
  for (const policies::PathGrant& grant : files.write) add(grant, "files.write", "writable");
  for (const policies::PathGrant& volume : files.volumes)
    shown.push_back({caller.expand(volume.inside), "",
                     format("files.volumes keeps {} there: writable", volume.path)});
  for (const auto& [path, text] : files.create)
    shown.push_back({caller.expand(path), "", "files.create makes it: read-only"});
}

// A pattern that matches a directory covers all that is in it.
const std::string* first_match(const std::set<std::string>& patterns, std::string path,
                               const Caller& base) {
  for (; path.size() > 1; path = parent_path(path)) {
    for (const std::string& pattern : patterns) {
      const std::optional<std::string> relative = path_within(path, base.directory);
      const bool is_anchored =
          pattern.starts_with('/') || pattern.starts_with('~') || pattern.starts_with("..");
      if (is_anchored ? matches(base.expand(pattern), path)
                      : relative && matches(pattern, *relative))
        return &pattern;
    }
  }
  return nullptr;
}

// Returns the denial if the host's path `source` is hidden from the task.
std::optional<policies::Decision> denial_by_hiding(const policies::FilePolicy& files,
                                                   const Context& context,
                                                   const std::string& source) {
  const Caller& caller = context.caller;
  const HomeLinks links(caller.home);
  const Caller base{.home = links.resolve(caller.home),
                    .directory = links.resolve(caller.expand(files.workspace.path))};
  const Home usual = Home::under(base.home);
  for (const std::string& path : {source, links.resolve(source), real_path(source)}) {
    for (const std::string& own : {context.home.state, context.home.local(), context.home.config,
                                   usual.state, usual.config}) {
      if (!path.empty() && path_within(path, own))
        return policies::Decision{policies::Decision::Verdict::kDeny,
                                  "it is Stockade's own, which no task may see"};
    }
    if (const std::string* pattern = first_match(files.hide, path, base))
      return policies::Decision{policies::Decision::Verdict::kDeny, "files.hide hides " + *pattern,
                                "take it off that list"};
    if (const std::string* pattern = first_match(files.hide_at_start, path, base))
      return policies::Decision{policies::Decision::Verdict::kDeny,
                                "files.hide_at_start hides " + *pattern, "take it off that list"};
  }
  return std::nullopt;
}

}  // namespace

Explanation explain_path(const policies::Policy& policy, const Context& context,
                         const std::string& path) {
  const Caller& caller = context.caller;
  const bool has_provider = !policy.providers.empty() || !policy.providers_if_present.empty();
  const CredentialFiles credentials =
      has_provider ? CredentialFiles::find(context, policy.files, "") : CredentialFiles();
  const AsCaller as_caller(caller);
  const HomeLinks links(caller.home);
  const std::string wanted = links.resolve(caller.expand(path));
  std::vector<VisiblePlace> shown = {
      {"/", "", "nothing grants it", policies::Decision::Verdict::kDeny}};
  add_what_every_task_has(shown, wanted, caller, policy.process.pass_env.contains("PATH"));
  add_grants(shown, policy.files, caller);
  for (VisiblePlace& one : shown) one.inside = links.resolve(one.inside);
  const VisiblePlace* deepest = &shown.front();
  for (const VisiblePlace& candidate : shown) {
    if (path_within(wanted, candidate.inside) && candidate.inside.size() >= deepest->inside.size())
      deepest = &candidate;
  }
  const std::string source =
      deepest->source.empty()
          ? wanted
          : normal_path(join_path(deepest->source, *path_within(wanted, deepest->inside)));
  const bool is_hosts =
      !deepest->source.empty() || deepest->verdict == policies::Decision::Verdict::kDeny;
  if (const std::optional<policies::Decision> hidden =
          is_hosts ? denial_by_hiding(policy.files, context, source) : std::nullopt)
    return {"path", *hidden};
  if (credentials.hidden.contains(real_path(source)) &&
      !credentials.substitutes.contains(real_path(source))) {
    return {
        "path",
        {policies::Decision::Verdict::kDeny, "it is a credential file, and the task has a provider",
         "--expose " + shell_quoted(as_pattern(real_path(source)))}};
  }

  Explanation explanation{
      "path",
      {deepest->verdict, deepest->rule,
       deepest->verdict == policies::Decision::Verdict::kDeny ? "--read " + shell_quoted(wanted)
                                                              : ""}};
  const std::string real = deepest->source.empty() ? "" : real_path(source);
  if (!real.empty() && !path_within(real, real_path(deepest->source)))
    explanation.note = format("it leads to {}, which needs a grant of its own", real);
  return explanation;
}

}  // namespace stockade::engine
