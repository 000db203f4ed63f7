#include "store/files/baseline.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace stockade::store {
namespace {

constexpr const char* kFile = "baseline";

}  // namespace

Baseline::Baseline(int layers, const FileAccess& access) : access_(&access) {
  const std::string text = access.read_if_present(layers, kFile, SIZE_MAX).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const Value entry = parse_byte_json(line);
    Entry& known = entries_[entry["path"].text()] = {
        entry["applied"].is_null() ? std::nullopt : std::optional(Content::from(entry["applied"]))};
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
  entry.applied = content;
  entry.replaceable.clear();
  entry.is_conflict = false;  // The host has the task's version, so later edits start from it.
}

bool Baseline::forget_applied() {
  bool had_any = false;
  for (auto& [path, entry] : entries_) {
    if (entry.applied) had_any = true;
    entry.applied.reset();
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
    if (entry.is_conflict) line.push_back({"conflict", true});
    text += to_byte_json(std::move(line)) + "\n";
  }
  return text;
}

void Baseline::save(int layers) const {
  if (!entries_.empty() || access_->status_at(layers, kFile))
    access_->replace_file(layers, kFile, to_text());
}

}  // namespace stockade::store
