#include "engine/audit/finding_text.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/os/home_links.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/document.h"

namespace stockade::engine {

namespace {

using Kind = Finding::Kind;

std::string scope_of(const Trail& trail) {
  if (!trail.watched()) return {};
  std::set<std::string> unwatched = trail.unwatched();
  unwatched.erase("/");  // "/" stands for an image, which holds the system's files.
  return format(
      " for the workspace and grants{}; without root or sudo stockade setup, it lacks reads of the "
      "system's files",
      unwatched.empty() ? "" : ", but for reads in " + printable(join(unwatched, ", ")));
}

}  // namespace

std::string size_text(uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return format("{:.1f} {}", amount, kUnits.at(unit));
}

std::string seconds_text(int64_t nanoseconds) {
  return format("{:.3f} s", static_cast<double>(nanoseconds) / 1e9);
}

std::string counted(uint64_t count, std::string_view noun) {
  return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string command_of(const Finding& program) {
  std::string line = shell_quoted(program.subject);
  const Value::Array& words = program.details["argv"].items();
  for (size_t index = 1; index < words.size(); ++index)
    line += " " + shell_quoted(words[index].text());
  return line;
}

std::string verb_of(const Finding& finding) {
  constexpr std::array kVerbs = {"denied", "private", "host", "request", "ran", "", "failed"};
  return finding.kind == Kind::kFile ? join(store::use::names_of(finding.access), ",")
                                     : kVerbs.at(static_cast<size_t>(finding.kind));
}

std::string doubt_of(const Finding& file) {
  if (file.uncertain == 0) return {};
  const std::string uses =
      file.uncertain == file.access ? "" : join(store::use::names_of(file.uncertain), ", ") + " ";
  return format(" ({}perhaps not by this task)", uses);
}

std::string description_of(const Finding& finding) {
  const Value& details = finding.details;
  std::string subject = printable(finding.subject);
  const int64_t count = details.is_null() ? 0 : details["count"].maybe<int64_t>().value_or(0);
  const std::string times = count > 1 ? format(" ({} times)", count) : "";
  switch (finding.kind) {
    case Kind::kDenied:
      return format("{} {}{}: {}", details["kind"].text(), subject, times,
                    printable(details["rule"].text()));
    case Kind::kPrivate:
      return subject.empty() ? details["how"].text()
                             : format("{}: {}", subject, details["how"].text());
    case Kind::kHost:
      if (details.find("peer")) return subject + " (in the group)";
      if (count == 0) return subject;
      return format(
          "{}{}: {} sent, {} received, {}{}", subject,
          details["inbound"].flag() ? " (published)" : "", size_text(details["sent"].integer()),
          size_text(details["received"].integer()), counted(count, "connection"),
          details["failed"].integer() ? format(" ({} failed)", details["failed"].integer()) : "");
    case Kind::kRequest:
      return format("{}{}{}", subject,
                    details["status"].is_null() ? "" : format(": {}", details["status"].integer()),
                    times);
    case Kind::kProgram:
      return command_of(finding);
    case Kind::kFailed:
      return format("{}: {}", subject, details["error"].text());
    case Kind::kFile:
      break;
  }
  return subject + doubt_of(finding);
}

std::string completeness_of(const Trail& trail) {
  const std::vector<std::string> losses = trail.losses();
  if (!losses.empty()) {
    const uint64_t lost = trail.lost_events();
    return format("INCOMPLETE: {}{}", printable(join(losses, "; ")),
                  lost ? format(" (at least {} lost)", counted(lost, "event")) : "");
  }
  return format("complete{}{}", store::has_ended(trail.result().status) ? "" : " so far",
                trail.has_files() ? scope_of(trail) : ", but without files");
}

Zones::Zones(const store::Definition& definition)
    : tops_{{"/", Zone::kSystem},
            {"/tmp", Zone::kScratch},
            {"/var/tmp", Zone::kScratch},
            {"/dev/shm", Zone::kScratch},
            {definition.caller.home, Zone::kScratch}} {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  const policies::FilePolicy& files = policy.files;
  for (const auto* grants : {&files.read, &files.read_if_present, &files.copy, &files.caches,
                             &files.write, &files.volumes}) {
    for (const policies::PathGrant& grant : *grants)
      tops_[definition.caller.expand(grant.inside.empty() ? grant.path : grant.inside)] =
          Zone::kGranted;
  }
  const HomeLinks links(definition.caller.home);
  for (const auto& [top, zone] : std::map(tops_)) tops_[links.resolve(top)] = zone;
  if (!definition.workspace_target.empty()) tops_[definition.workspace_target] = Zone::kWorkspace;
}

Zone Zones::of(const std::string& path) const {
  const auto deepest = std::find_if(tops_.rbegin(), tops_.rend(), [&](const auto& top) {
    return path_within(path, top.first).has_value();
  });
  return deepest == tops_.rend() ? Zone::kSystem : deepest->second;
}

}  // namespace stockade::engine
