#include "store/last_task.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::store {
namespace {

using TaskTest = std::function<bool(const TaskRecord&)>;

// Each run writes its task's definition as it starts, so one stat for each task orders them all.
std::vector<std::pair<int64_t, std::string>> ids_newest_first(const Store& store) {
  const Fd tasks = store.directory("tasks");
  std::vector<std::pair<int64_t, std::string>> ids;
  for (std::string& id : store.access().list_directory(tasks.get())) {
    if (const auto status = store.access().status_at(tasks.get(), join_path(id, kDefinitionFile)))
      ids.emplace_back(nanoseconds_of(status->st_mtim), std::move(id));
  }
  std::ranges::sort(ids, std::greater());
  return ids;
}

std::optional<TaskRecord> newest_that(const Store& store, const WarnOfTask& warn,
                                      const TaskTest& is_wanted) {
  const auto passes = [&](const std::optional<TaskRecord>& record) {
    try {
      return record && is_wanted(*record);
    } catch (const Error& error) {
      if (record->is_whole()) warn(error.at("warning: task " + record->id()));
      return false;
    }
  };
  if (std::optional<TaskRecord> record = store.follow(kLastLink); passes(record)) return record;

  // File times are coarse, more so after a restore from an archive. Results settle near ties.
  constexpr int64_t kNearTie = 2 * kNanosecondsPerSecond;
  std::optional<TaskRecord> newest;
  std::string newest_start;
  std::optional<int64_t> first_match;
  for (const auto& [time, id] : ids_newest_first(store)) {
    if (first_match && *first_match - time > kNearTie) break;
    std::optional<TaskRecord> record = store.open_task(id);
    if (!passes(record)) continue;
    std::string start = utc_text(time);
    try {
      const Result result = record->result();
      if (result.status == Status::kCheckpoint) continue;
      start = result.created;
    } catch (const Error&) {
      // An older task must not stand in for a damaged one, which `rm last` may be meant for.
      if (!record->is_whole()) continue;
    }
    if (!first_match) first_match = time;
    if (start <= newest_start) continue;
    newest_start = std::move(start);
    newest = std::move(record);
  }
  return newest;
}

}  // namespace

std::optional<TaskRecord> newest_task_of(const Store& store, const std::string& directory,
                                         const WarnOfTask& warn) {
  // Parsing thousands of other projects' definitions would take most of the time.
  std::vector<std::string> clues = {"\"directory\":" + to_byte_json(directory)};
  for (std::string above = directory;; above = parent_path(above)) {
    clues.push_back("\"workspace_source\":" + to_byte_json(above));
    if (above.size() <= 1) break;
  }
  return newest_that(store, warn, [&](const TaskRecord& record) {
    const std::string text = record.read(kDefinitionFile);
    const auto is_there = [&](const std::string& clue) {
      return text.find(clue) != std::string::npos;
    };
    if (std::ranges::none_of(clues, is_there)) return false;
    const Definition definition = record.definition();
    const std::string& workspace = definition.workspace_source;
    return definition.caller.directory == directory ||
           (!workspace.empty() && path_within(directory, workspace));
  });
}

std::optional<TaskRecord> newest_task(const Store& store, const WarnOfTask& warn) {
  return newest_that(store, warn, [](const TaskRecord&) { return true; });
}

}  // namespace stockade::store
