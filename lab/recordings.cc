#include "lab/recordings.h"

#include <fcntl.h>

#include <optional>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "policies/harness/recall.h"
#include "store/journal/journal.h"
#include "store/result.h"

namespace stockade::lab {
namespace {

constexpr size_t kMostTasks = 16;  // For one input.
constexpr size_t kMostBytes = 4 << 20;

// A hook may have changed a call's arguments, so a "call" entry overrides the model's "reply".
std::map<std::string, Value::Array> results_in(const store::TaskRecord& task) {
  std::map<std::string, std::string> keys;
  std::map<std::string, Value::Array> results;
  const auto note_call = [&](const Value& call, const char* tool) {
    keys[call["id"].text()] =
        policies::recall_key(call[tool].text(), parse_json(call["arguments"].text(), "a call"));
  };
  for_each_line(
      task.access().open_at(task.fd(), store::kJournalFile, O_RDONLY).get(),
      [&](const std::string& line) {
        if (!store::is_event(line, "agent")) return;
        const Value entry = parse_json(line, "the journal")["entry"];
        const std::string& kind = entry["kind"].text();
        for (const Value& call : kind == "reply" ? entry["calls"].items() : Value::Array()) {
          if (call["is_json"].flag()) note_call(call, "name");
        }
        if (kind == "call") note_call(entry, "tool");
        if (kind == "result" && keys.contains(entry["id"].text()))
          results[keys[entry["id"].text()]].emplace_back(
              Object{{"text", entry["text"].text()},
                     {"origin", entry["origin"].text()},
                     {"is_done", entry["outcome"].text() == "done"}});
      });
  return results;
}

}  // namespace

Recordings::Recordings(const engine::Context& context, const std::string& harness_name)
    : context_(context), stored_(context) {
  for (const store::Result& result : stored_.list(false)) {
    const std::optional<store::TaskRecord> task = stored_.store().open_task(result.id);
    if (!task || result.harness != harness_name || !store::has_ended(result.status) ||
        result.labels.contains("tools"))
      continue;
    std::vector<std::string>& ids = tasks_[sha256_hex(task->definition().harness.value().input)];
    if (ids.size() < kMostTasks) ids.push_back(result.id);
  }
}

Value Recordings::for_input(const std::string& input) const {
  Value all = Object{};
  size_t size = 0;
  const auto ids = tasks_.find(sha256_hex(input));
  for (const std::string& id : ids == tasks_.end() ? std::vector<std::string>() : ids->second) {
    try {
      const std::optional<store::TaskRecord> task = stored_.store().open_task(id);
      for (const auto& [key, results] :
           task ? results_in(*task) : std::map<std::string, Value::Array>()) {
        if (all.find(key)) continue;
        size += to_json(results).size();
        if (size <= kMostBytes) all.add(key, results);
      }
    } catch (const Error& error) {
      // The task itself wrote these entries, so they may be malformed.
      context_.warn(error.at("warning: the record of task " + id));
    }
  }
  return all;
}

}  // namespace stockade::lab
