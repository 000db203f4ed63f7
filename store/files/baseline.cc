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
                              {"bytes", merge.write->bytes}});
  }
  return value;
}

Merge merge_from(const Value& value) {
  Merge merge{.is_taken = value["taken"].flag(), .conflict = value["conflict"].text()};
  if (!value["from"].is_null()) merge.from = Content::from(value["from"]);
  if (const Value* write = value.find("write")) {
    merge.write = {Content::from((*write)["before"]), Content::from((*write)["after"]),
                   (*write)["bytes"].text()};
  }
  return merge;
}

}  // namespace

Baseline::Baseline(int layers, const FileAccess& access) : access_(&access) {
  const std::string text = access.read_if_present(layers, kFile, SIZE_MAX).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const Value entry = parse_byte_json(line);
    if (const Value* merge = entry.find("merge")) {
      merges_[entry["path"].text()] = merge_from(*merge);
      continue;
    }
    Entry& known = entries_[entry["path"].text()] = {
        entry["applied"].is_null() ? std::nullopt : std::optional(Content::from(entry["applied"]))};
    if (const Value* before = entry.find("merged_into")) known.merged_into = Content::from(*before);
    known.is_conflict = entry.find("conflict") != nullptr;
    if (const Value* contents = entry.find("replaceable")) {
      for (const Value& content : contents->items())
        known.replaceable.push_back(Content::from(content));
    }
  }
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
  return text;
}

void Baseline::save(int layers) const {
  if (!entries_.empty() || !merges_.empty() || access_->status_at(layers, kFile))
    access_->replace_file(layers, kFile, to_text());
}

}  // namespace stockade::store
