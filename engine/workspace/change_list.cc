#include "engine/workspace/change_list.h"

#include <map>

#include "base/text.h"
#include "engine/audit/finding_text.h"

namespace stockade::engine {

ChangeList ChangeList::of(const Review& review) {
  constexpr auto kFile = store::Content::Type::kFile;
  ChangeList list{.held_back = review.held_back(), .newly_ignored = review.newly_ignored()};
  for (const Review::Item& item : review.items()) {
    if (!item.is_chosen || item.change.is_implied) continue;
    const store::Content& found = item.change.found;
    const store::Content& wanted = item.change.wanted;
    Entry entry{item.path, std::string(item.change.verb()), item.group,
                (wanted.exists() ? wanted : found).is_directory()};
    if (item.group.empty() && found.type == kFile && wanted.type == kFile &&
        ((found.mode ^ wanted.mode) & 0666) != 0)
      entry.mode = {found.mode, wanted.mode};
    list.changes.push_back(std::move(entry));
  }
  return list;
}

Value ChangeList::to_value() const {
  Value listed = Value::Array{};
  for (const Entry& change : changes) {
    Object entry = {{"path", change.path}, {"change", change.verb}};
    if (change.mode) entry.push_back({"mode", format("{:03o}", change.mode->to)});
    listed.push(std::move(entry));
  }
  Value held = Value::Array{};
  for (const HeldGroup& group : held_back) {
    Object entry = {
        {"path", group.path}, {"reason", hold_name(group.hold)}, {"count", group.count}};
    if (group.hold == Hold::kKept) entry.push_back({"held_in", group.held_in});
    if (group.is_by_host) entry.push_back({"by_host_settings", true});
    held.push(std::move(entry));
  }
  Object members = {{"changes", std::move(listed)}, {"held_back", std::move(held)}};
  Value covered = Value::Array{};
  for (const auto& [path, count, is_written] : newly_ignored)
    covered.push(Object{{"path", path}, {"count", count}, {"written", is_written}});
  if (!newly_ignored.empty()) members.push_back({"newly_ignored", std::move(covered)});
  return members;
}

std::string held_back_line(const HeldGroup& group) {
  if (group.hold == Hold::kKept) {
    return format("{:<10}{} (its content may be in {}, which is held back; name it to apply it)",
                  hold_name(group.hold), printable(group.path), printable(group.held_in));
  }
  const std::string how = group.hold >= Hold::kHidden
                              ? "never written"
                              : format("written only with --{}", hold_name(group.hold));
  return format("{:<10}{} ({}{}; {})", hold_name(group.hold), printable(group.path),
                counted(group.count, "change"),
                group.is_by_host ? ", by the host's present settings" : "", how);
}

std::string summary_of(const ChangeList& list) {
  std::string text;
  std::map<std::string, size_t> git_data;
  for (const ChangeList::Entry& change : list.changes) {
    if (!change.repository.empty()) {
      ++git_data[change.repository];
      continue;
    }
    text +=
        format("{:<10}{}{}", change.verb, printable(change.path), change.is_directory ? "/" : "");
    if (change.mode) text += format(" (mode {:03o} to {:03o})", change.mode->from, change.mode->to);
    text += '\n';
  }
  for (const auto& [path, count] : git_data)
    text += format("{:<10}{} ({} to objects, refs and the index)\n", "git", printable(path),
                   counted(count, "change"));
  for (const HeldGroup& group : list.held_back) text += held_back_line(group) + "\n";
  for (const auto& [path, count, is_written] : list.newly_ignored) {
    text += format("{:<10}{} ({} that only the task's own rules ignore; {})\n", "new rule",
                   printable(path), counted(count, "change"), is_written ? "written" : "held back");
  }
  return text;
}

}  // namespace stockade::engine
