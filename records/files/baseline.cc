#include "records/files/baseline.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

namespace stockade {
namespace {

constexpr const char* kFile = "baseline";

}  // namespace

Baseline::Baseline(int layers) {
  const std::string text = read_if_present(layers, kFile, SIZE_MAX).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const Value entry = parse_byte_json(line);
    entries_[entry["path"].text()] = {
        Content::from(entry["found"]), entry["inode"].as<uint64_t>(), entry["ctime"].integer(),
        entry["stale"].flag(),
        entry["applied"].is_null() ? std::nullopt : std::optional(Content::from(entry["applied"]))};
  }
}

const Baseline::Entry* Baseline::find(const std::string& host_path) const {
  const auto entry = entries_.find(host_path);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Baseline::note_listed(const std::string& host_path, const Change& change) {
  entries_.try_emplace(host_path, Entry{change.found, change.inode, change.ctime, change.is_stale});
}

void Baseline::note_applied(const std::string& host_path, const Content& content,
                            const std::optional<struct stat>& now) {
  entries_[host_path] = {{content.type, content.mode},
                         now ? now->st_ino : 0,
                         now ? nanoseconds_of(now->st_ctim) : 0,
                         false,
                         content};
}

void Baseline::save(int layers) const {
  std::string text;
  for (const auto& [path, entry] : entries_) {
    text += to_byte_json(Object{{"path", path},
                                {"found", entry.found.to_value()},
                                {"inode", entry.inode},
                                {"ctime", entry.ctime},
                                {"stale", entry.is_stale},
                                {"applied", entry.applied ? entry.applied->to_value() : Value()}}) +
            "\n";
  }
  if (!text.empty()) replace_file(layers, kFile, text);
}

}  // namespace stockade
