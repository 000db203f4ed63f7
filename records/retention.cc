#include "records/retention.h"

#include <unistd.h>

#include <algorithm>

#include "common/clock.h"
#include "common/path.h"
#include "common/text.h"

namespace stockade {
namespace {

constexpr const char* kNotices = "notices";
constexpr int64_t kIntervalSeconds = 600;

struct Stored {
  Removed task;
  int64_t ended;
};

Removed describe(const TaskRecord& record, const Result& result) {
  return {record.id(), result.stored_bytes, result.changes != 0 && !record.applied_at()};
}

// Oldest first. What is not a whole task any more goes at once.
std::vector<Stored> ended_tasks(const Store& store) {
  std::vector<Stored> tasks;
  for (const std::string& id : store.task_ids()) {
    const std::optional<TaskRecord> record = store.open_task(id);
    if (!record || store.is_claimed(id)) continue;
    try {
      const Result result = record->is_whole() ? record->result() : Result();
      if (!record->is_whole()) remove_ended_task(store, *record);
      if (!result.ended.empty())
        tasks.push_back({describe(*record, result), from_utc_text(result.ended)});
    } catch (const Error&) {
      continue;  // Damaged, or a newer Stockade's: only `rm` may judge it.
    }
  }
  std::ranges::sort(tasks, {}, &Stored::ended);
  return tasks;
}

}  // namespace

std::optional<Removed> remove_ended_task(const Store& store, const TaskRecord& record) {
  if (!lock(record.fd(), LOCK_EX | LOCK_NB) || store.is_claimed(record.id())) return std::nullopt;
  Removed removed{record.id(), 0, false};
  try {
    if (record.is_whole()) removed = describe(record, record.result());
  } catch (const Error&) {
    removed.had_unapplied_changes = true;  // For all that can be known.
  }
  store.remove_task(record.id());
  return removed;
}

std::vector<Removed> enforce(const Store& store, const Retention& retention) {
  const std::vector<Stored> tasks = ended_tasks(store);
  uint64_t total = 0;
  for (const Stored& stored : tasks) total += stored.task.bytes;

  std::vector<Removed> removed;
  const auto remove_those = [&](const auto& should_go) {
    for (const Stored& stored : tasks) {
      const std::optional<TaskRecord> record =
          should_go(stored) ? store.open_task(stored.task.id) : std::nullopt;
      if (!record || !remove_ended_task(store, *record)) continue;
      removed.push_back(stored.task);
      total -= stored.task.bytes;
    }
  };
  const int64_t now = now_nanoseconds();
  remove_those([&](const Stored& s) {
    return retention.age_ms && (now - s.ended) / 1'000'000 >= *retention.age_ms;
  });
  for (const bool even_unapplied : {false, true}) {
    remove_those([&](const Stored& s) {
      return retention.bytes && total > *retention.bytes && &s != &tasks.back() &&
             (even_unapplied || !s.task.had_unapplied_changes);
    });
  }
  store.prune_index();
  return removed;
}

void enforce_when_due(const Store& store, const Retention& retention, uint64_t added_bytes) {
  // It holds the time of the last pass, and the bytes stored since.
  const Fd tally = open_at(AT_FDCWD, join_path(store.path(), "retention"), O_RDWR | O_CREAT, 0600);
  if (!lock(tally.get(), LOCK_EX | LOCK_NB)) return;
  const std::string text = read_all(tally.get());
  const auto fields = split(text, ' ');
  int64_t last_pass = fields.size() == 2 ? parse_number<int64_t>(fields[0]).value_or(0) : 0;
  uint64_t added =
      added_bytes + (fields.size() == 2 ? parse_number<uint64_t>(fields[1]).value_or(0) : 0);

  const int64_t now = now_nanoseconds() / kNanosecondsPerSecond;
  const int64_t interval = std::min(kIntervalSeconds, retention.age_ms.value_or(INT64_MAX) / 1000);
  if (std::abs(now - last_pass) >= interval || added >= retention.bytes.value_or(UINT64_MAX) / 10) {
    last_pass = now;
    added = 0;
    if (const std::string notice = loss_notice(enforce(store, retention)); !notice.empty()) {
      leave_notice(store.path(), "past the retention limit, " + notice);
    }
  }
  const std::string updated = format("{:20} {:20}", last_pass, added);
  check(pwrite(tally.get(), updated.data(), updated.size(), 0), "note the retention pass");
}

std::string loss_notice(const std::vector<Removed>& removed) {
  constexpr size_t kMostNamed = 20;
  std::vector<std::string> ids;
  for (const Removed& task : removed) {
    if (task.had_unapplied_changes) ids.push_back(task.id);
  }
  if (ids.empty()) return {};
  const size_t count = ids.size();
  ids.resize(std::min(count, kMostNamed));
  return format("removed with unapplied changes: {}{}", join(ids, ", "),
                count > kMostNamed ? format(" and {} more tasks", count - kMostNamed) : "");
}

void leave_notice(const std::string& state, const std::string& notice) {
  const Fd file =
      open_at(AT_FDCWD, join_path(state, kNotices), O_WRONLY | O_CREAT | O_APPEND, 0600);
  write_all(file.get(), notice + "\n");
}

std::string take_notices(const std::string& state) {
  const std::string path = join_path(state, kNotices);
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file && unlink(path.c_str()) == 0 ? read_all(file.get()) : "";
}

}  // namespace stockade
