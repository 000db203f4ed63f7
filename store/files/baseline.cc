#include "store/files/baseline.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace stockade::store {
namespace {

constexpr const char* kFile = "baseline";

Value merge_to_value(const Merge& merge) {
  Value value = Object{{"from", merge.from ? merge.from->to_value() : Value()},
                       {"taken", merge.is_taken},
                       {"conflict", merge.conflict}};
  if (merge.write) {
    value.add("write", Object{{"before", merge.write->before.to_value()},
                              {"after", merge.write->after.to_value()},
                              {"bytes", merge.write->bytes},
                              {"from_source", merge.write->is_from_source}});
  }
  return value;
}

Merge merge_from(const Value& value) {
  Merge merge{.is_taken = value["taken"].flag(), .conflict = value["conflict"].text()};
  if (!value["from"].is_null()) merge.from = Content::from(value["from"]);
  if (const Value* write = value.find("write")) {
    merge.write = {Content::from((*write)["before"]), Content::from((*write)["after"]),
                   (*write)["bytes"].text(),
                   (*write)["from_source"].is<bool>() && (*write)["from_source"].flag()};
  }
  return merge;
}

std::optional<std::string> optional_text(const Value& value) {
  return value.is_null() ? std::nullopt : std::optional(value.text());
}

}  // namespace

Baseline::Baseline(int layers, const FileAccess& access)
    : Baseline(access.read_if_present(layers, kFile, SIZE_MAX).value_or(""), access) {}

Baseline::Baseline(std::string_view text, const FileAccess& access) : access_(&access) {
  for (const std::string_view one : split(text, '\n')) {
    const Value line = parse_byte_json(one);
    if (const Value* merge = line.find("merge")) {
      merges_[line["path"].text()] = merge_from(*merge);
    } else if (const Value* part = line.find("part")) {
      parts_[line["path"].text()][part->text()] = {optional_text(line["earlier"]),
                                                   optional_text(line["value"]),
                                                   line["from"].text(), line["replaced"].text()};
    } else if (const Value* carried = line.find("carried")) {
      carried_[line["path"].text()] = Content::from(*carried);
    } else if (line.find("undone")) {
      has_undone_work_ = true;
    } else {
      read_entry(line);
    }
  }
}

void Baseline::read_entry(const Value& line) {
  Entry& known = entries_[line["path"].text()] = {
      line["applied"].is_null() ? std::nullopt : std::optional(Content::from(line["applied"]))};
  if (const Value* before = line.find("merged_into")) known.merged_into = Content::from(*before);
  known.is_conflict = line.find("conflict") != nullptr;
  if (const Value* contents = line.find("replaceable")) {
    for (const Value& content : contents->items())
      known.replaceable.push_back(Content::from(content));
  }
}

const AppliedParts& Baseline::parts_of(const std::string& git_directory) const {
  static const AppliedParts none;
  const auto parts = parts_.find(git_directory);
  return parts == parts_.end() ? none : parts->second;
}

bool Baseline::is_carried(const std::string& host_path, const Content& content) const {
  const auto carried = carried_.find(host_path);
  return carried != carried_.end() && carried->second == content;
}

const Baseline::Entry* Baseline::find(const std::string& host_path) const {
  const auto entry = entries_.find(host_path);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Baseline::note_replaceable(const std::string& host_path, const Content& content) {
  std::vector<Content>& contents = entries_[host_path].replaceable;
  if (std::ranges::count(contents, content) == 0) contents.push_back(content);
}

void Baseline::note_applied(const std::string& host_path, const Content& content) {
  Entry& entry = entries_[host_path];
  if (entry.applied != content) entry.merged_into.reset();
  entry.applied = content;
  entry.replaceable.clear();
  entry.is_conflict = false;  // The host has the task's version, so later edits start from it.
}

void Baseline::note_merged(const std::string& host_path, const Merge& merge) {
  note_applied(host_path, merge.from.value());
  entries_[host_path].merged_into = merge.write ? merge.write->before : Content();
}

bool Baseline::forget_applied() {
  bool had_any = false;
  for (auto& [path, entry] : entries_) {
    if (entry.applied) had_any = true;
    entry.applied.reset();
    entry.merged_into.reset();
  }
  for (auto& [directory, parts] : parts_) {
    for (auto& [key, part] : parts) {
      if (part.value) had_any = true;
      part = {.earlier = part.value ? part.value : part.earlier};
    }
  }
  std::erase_if(entries_, [](const auto& one) {
    return one.second.replaceable.empty() && !one.second.is_conflict;
  });
  return had_any;
}

std::string Baseline::to_text() const {
  std::string text;
  for (const auto& [path, entry] : entries_) {
    Value replaceable = Value::Array{};
    for (const Content& content : entry.replaceable) replaceable.push(content.to_value());
    Object line = {{"path", path},
                   {"applied", entry.applied ? entry.applied->to_value() : Value()},
                   {"replaceable", std::move(replaceable)}};
    if (entry.merged_into) line.push_back({"merged_into", entry.merged_into->to_value()});
    if (entry.is_conflict) line.push_back({"conflict", true});
    text += to_byte_json(std::move(line)) + "\n";
  }
  for (const auto& [path, merge] : merges_)
    text += to_byte_json(Object{{"path", path}, {"merge", merge_to_value(merge)}}) + "\n";
  for (const auto& [path, parts] : parts_) {
    for (const auto& [key, part] : parts) {
      text += to_byte_json(Object{{"path", path},
                                  {"part", key},
                                  {"earlier", part.earlier},
                                  {"value", part.value},
                                  {"from", part.from},
                                  {"replaced", part.replaced}}) +
              "\n";
    }
  }
  for (const auto& [path, content] : carried_)
    text += to_byte_json(Object{{"path", path}, {"carried", content.to_value()}}) + "\n";
  if (has_undone_work_) text += to_byte_json(Object{{"undone", true}}) + "\n";
  return text;
}

void Baseline::save(int layers) const {
  if (const std::string text = to_text(); !text.empty() || access_->status_at(layers, kFile))
    access_->replace_file(layers, kFile, text);
}

}  // namespace stockade::store
