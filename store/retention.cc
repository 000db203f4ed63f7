#include "store/retention.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/apply_files.h"
#include "store/disk_use.h"
#include "store/files/task_stacks.h"
#include "store/layers/stored_base.h"
#include "store/needless_holds.h"
#include "store/temporary_files.h"
#include "store/unapplied.h"

namespace stockade::store {
namespace {

constexpr const char* kNotices = "notices";
constexpr const char* kKeptMark = "kept";
constexpr const char* kForkedMark = "forked";  // Its time is that of the latest fork.
constexpr int64_t kIntervalSeconds = 600;

// Returns a text that changes when the task is applied or resumed, since each adds a journal.
std::string stamp_of_journals(const TaskRecord& record) {
  const std::optional<struct stat> status = status_at(record.fd(), kOtherJournals);
  return std::to_string(status ? nanoseconds_of(status->st_mtim) : 0);
}

int64_t time_of_last_fork(const TaskRecord& record) {
  const std::optional<struct stat> status = status_at(record.fd(), kForkedMark);
  return status ? nanoseconds_of(status->st_mtim) : 0;
}

// Returns the layers that the task holds, or none if its record is damaged.
std::vector<std::string> layers_of(const TaskRecord& record) try {
  const std::set<std::string> used = layers_used_by(record);
  return {used.begin(), used.end()};
} catch (const Error&) {
  return {};
}

// Removes each base that has one of `layers`, if its folder is gone and no task uses it. Returns
// the bytes freed.
uint64_t remove_orphaned_bases(const std::string& state, const std::vector<std::string>& layers) {
  uint64_t bytes = 0;
  for (const std::string& id : layers) {
    const std::vector<std::string> holders = LayerStore(state).holders(id, 2);
    if (holders.size() != 1 || !holders[0].starts_with(StoredBase::kNamePrefix)) continue;
    const std::optional<StoredBase> base = StoredBase::find(state, holders[0]);
    if (base && base->has_lost_its_source() && !base->is_used_by_a_task())
      bytes += base->remove().value_or(0);
  }
  return bytes;
}

// One enforcement of the limits.
class RetentionPass {
 public:
  struct Options {
    bool even_unapplied = false;
    bool is_automatic = false;
    std::optional<uid_t> caller;  // The user whose supervisor makes an automatic pass.
  };

  RetentionPass(const Store& store, const RetentionLimits& retention, Options options)
      : store_(store), retention_(retention), options_(options), layers_(store.path()) {}

  RetentionReport run() {
    // Two passes at once would each remove enough for both.
    const Fd turn = open_at(store_.directory("tasks").get(), ".", O_RDONLY);
    store_.lock_exclusively(turn.get(), "another clean-up of stored tasks");
    list_ended_tasks();
    now_ = now_nanoseconds();
    attempt("unused layers", [&] { report_.bytes += release_needless_holds(store_); });
    attempt("the bases", [&] { list_bases(); });
    enforce_age();
    attempt("what undo keeps", [&] {
      report_.bytes += remove_old_applies(store_, [&](int64_t time) { return is_too_old(time); });
    });
    if (is_too_large()) enforce_size();
    for (const Stored& task : tasks_) {
      if (task.is_gone) continue;
      if (task.freed_bytes) report_.freed.push_back({task.id, *task.freed_bytes});
      if (task.must_stay && (task.is_old || is_too_large())) {
        report_.kept.push_back(
            {task.id,
             task.bytes + LayerStore(store_.path()).size_held_only_by(task.layers, task.id)});
      }
    }
    std::ranges::stable_sort(report_.kept, std::greater(), &RetentionReport::Share::bytes);
    store_.prune_index();
    return std::move(report_);
  }

 private:
  struct Stored {
    std::string id;
    uint64_t bytes = 0;  // Of its own directory.
    std::vector<std::string> layers;
    int64_t ended = 0;
    int64_t last_used = 0;  // When it ended or, for a checkpoint, was last forked.
    bool is_checkpoint = false;
    std::optional<uint64_t> freed_bytes;  // Set if its /tmp and /var/tmp were emptied.
    bool is_old = false;
    bool is_gone = false;
    bool must_stay = false;
  };

  // Lists the tasks oldest first, and removes any that were only partly made or partly removed.
  void list_ended_tasks() {
    for (const std::string& id : store_.task_ids()) {
      try {
        const std::optional<TaskRecord> record = store_.open_task(id);
        if (!record || store_.is_claimed(id)) continue;
        const Result result = record->is_whole() ? record->result() : Result();
        if (!record->is_whole()) remove_ended_task(store_, *record);
        if (result.ended.empty()) continue;
        Stored task{.id = id,
                    .bytes = directory_bytes(*record, result),
                    .layers = layers_of(*record),
                    .ended = from_utc_text(result.ended),
                    .is_checkpoint = result.status == Status::kCheckpoint};
        task.last_used = std::max(task.ended, task.is_checkpoint ? time_of_last_fork(*record) : 0);
        layers_.add(task.layers);
        directories_ += task.bytes;
        tasks_.push_back(std::move(task));
      } catch (const Error&) {
        continue;  // Damaged, or a newer Stockade's: only `rm` may judge it.
      }
    }
    std::ranges::sort(tasks_, {}, &Stored::ended);
  }

  // Lists the bases, least recently used first, and removes those that no start is likely to need.
  void list_bases() {
    for (StoredBase& base : StoredBase::all(store_.path())) {
      if (!base.has_lost_its_source() || !remove_base(base)) bases_.push_back(std::move(base));
    }
    for (const StoredBase& base : bases_) layers_.add(base.layers);
    exempt_current_bases();
  }

  // One large project could be over the size limit by itself. If its base counted, every pass would
  // remove every task that it can, and then the base, which the next start would copy again.
  void exempt_current_bases() {
    constexpr size_t kMostExempt = 3;
    constexpr int64_t kWeek = kNanosecondsPerSecond * 7 * 24 * 3600;
    std::multimap<uint64_t, const StoredBase*, std::greater<>> by_size;
    for (const StoredBase& base : bases_) {
      if (now_ - base.last_used < kWeek && (options_.is_automatic || base.is_used_by_a_task()))
        by_size.emplace(layers_.bytes_of(base.layers), &base);
    }
    for (const auto& [bytes, base] : by_size) {
      if (exempt_bases_.size() == kMostExempt) break;
      layers_.exempt(base->layers);
      exempt_bases_.insert(base->name);
    }
  }

  bool is_too_large() const {
    return retention_.bytes && directories_ + layers_.total() > *retention_.bytes;
  }

  bool is_too_old(int64_t time) const {
    return retention_.age_ms && (now_ - time) / 1'000'000 >= *retention_.age_ms;
  }

  // A failure with one thing must not stop the pass.
  void attempt(const std::string& subject, const std::function<void()>& act) {
    try {
      act();
    } catch (const Error& error) {
      report_.failures.push_back(error.at(subject));
    }
  }

  void with_record(Stored& task, const std::function<void(const TaskRecord&)>& act) {
    attempt("task " + task.id, [&] {
      const std::optional<TaskRecord> record =
          task.is_gone ? std::nullopt : store_.open_task(task.id);
      if (record && record->is_whole()) act(*record);
    });
  }

  // Between two forks of a checkpoint, or before the first, nothing has it locked.
  bool awaits_forks(const Stored& task, const TaskRecord& record) const {
    if (!task.is_checkpoint || options_.even_unapplied) return false;
    const int64_t used =
        std::max(time_of_last_fork(record), options_.is_automatic ? task.ended : 0);
    return now_ - used < kIntervalSeconds * kNanosecondsPerSecond;
  }

  void enforce_age() {
    for (Stored& task : tasks_) {
      task.is_old = is_too_old(task.last_used);
      if (!task.is_old) continue;
      remove(task, options_.even_unapplied);
      free_temporary(task, 1);
    }
    std::erase_if(bases_, [&](const StoredBase& base) {
      return is_too_old(base.last_used) && !base.is_used_by_a_task() && remove_base(base);
    });
  }

  void enforce_size() {
    remove_unused_bases([](const StoredBase&) { return true; });
    if (tasks_.empty() || !is_too_large()) return;
    if (options_.is_automatic) let_callers_read();
    // Free the large directories first, so that the other tasks can keep theirs.
    const uint64_t large = std::max<uint64_t>(1, retention_.bytes.value_or(0) / 10);
    for (Stored& task : tasks_) {
      if (is_too_large()) free_temporary(task, large);
    }
    const std::span<Stored> older = std::span(tasks_).first(tasks_.size() - 1);
    for (Stored& task : older) {
      if (is_too_large()) free_temporary(task, 1);
    }
    for (Stored& task : older) {
      if (is_too_large()) remove_with_bases(task, false);
    }
    for (Stored& task : older) {
      if (is_too_large() && options_.even_unapplied) remove_with_bases(task, true);
    }
  }

  // A base that has lost its last task goes before another task does.
  void remove_with_bases(Stored& task, bool even_unapplied) {
    if (task.is_gone) return;
    remove(task, even_unapplied);
    if (!task.is_gone) return;
    remove_unused_bases([&](const StoredBase& base) {
      return std::ranges::find_first_of(base.layers, task.layers) != base.layers.end();
    });
  }

  void remove_unused_bases(const std::function<bool(const StoredBase&)>& is_candidate) {
    for (StoredBase& base : bases_) {
      if (is_too_large() && !base.layers.empty() && is_candidate(base) &&
          !exempt_bases_.contains(base.name) && !base.is_used_by_a_task() && remove_base(base))
        base.layers.clear();
    }
  }

  bool remove_base(const StoredBase& base) {
    std::optional<uint64_t> bytes;
    attempt("the base of " + printable(base.source), [&] { bytes = base.remove(); });
    if (!bytes) return false;
    layers_.recount(base.layers);
    if (!base.source.empty()) report_.bases.push_back({base.source, *bytes});
    report_.bytes += *bytes;
    return true;
  }

  // Once kept tasks fill the limit, a pass reaches tasks that have only just ended, whose callers
  // are about to read their logs or export them.
  void let_callers_read() const {
    constexpr std::chrono::nanoseconds kGrace = std::chrono::seconds(2);
    if (tasks_.size() < 2) return;
    const std::chrono::nanoseconds age(now_nanoseconds() - tasks_[tasks_.size() - 2].ended);
    std::this_thread::sleep_for(std::min(kGrace, kGrace - age));
  }

  void free_temporary(Stored& task, uint64_t least_bytes) {
    if (task.bytes + layers_.bytes_of(task.layers) < least_bytes) return;
    with_record(task, [&](const TaskRecord& record) {
      if (awaits_forks(task, record) || temporary_bytes(record) < least_bytes) return;
      const std::optional<uint64_t> freed = free_temporary_files(store_, record);
      if (!freed) return;
      task.freed_bytes = task.freed_bytes.value_or(0) + *freed;
      report_.bytes += *freed;
      directories_ -= task.bytes;
      task.bytes = directory_bytes(record, record.result());
      directories_ += task.bytes;
      layers_.recount(task.layers);
    });
  }

  void remove(Stored& task, bool even_unapplied) {
    if (task.must_stay && !even_unapplied) return;
    with_record(task, [&](const TaskRecord& record) {
      const Definition definition = record.definition();
      const bool may_lose_work = even_unapplied || definition.is_disposable;
      const bool has_work = holds_work(record, definition, may_lose_work);
      task.must_stay = (has_work && !may_lose_work) || has_unfinished_apply(store_, task.id);
      if (task.must_stay || !lock(record.fd(), LOCK_EX | LOCK_NB)) return;
      // The task may have been resumed, and have ended with new work, since it was listed.
      if (store_.is_claimed(task.id) || !record.is_whole() || awaits_forks(task, record)) return;
      const std::string ended = record.result().ended;
      if (ended.empty() || from_utc_text(ended) != task.ended) return;
      const std::optional<Removed> removed = remove_ended_task(store_, record);
      if (!removed) return;
      report_.removed.push_back({task.id, removed->bytes, has_work});
      report_.bytes += removed->bytes;
      directories_ -= task.bytes;
      layers_.recount(task.layers);
      task.is_gone = true;
    });
  }

  // Returns whether the task has unapplied work. When in doubt, returns true.
  bool holds_work(const TaskRecord& record, const Definition& definition, bool goes_anyway) const {
    const Result result = record.result();
    if (goes_anyway) return result.changes != 0 && !record.applied_at();
    // Without the mark, every pass would read the change list of every kept task again.
    const std::string stamp = stamp_of_journals(record);
    if (options_.is_automatic && !record.applied_at() &&
        read_if_present(record.fd(), kKeptMark) == stamp)
      return true;
    const bool may_run_diff = !options_.is_automatic || options_.caller == definition.caller.uid;
    const Unapplied unapplied = find_unapplied(store_, record, result, may_run_diff);
    if (unapplied == Unapplied::kWork) {
      const Fd mark(openat(record.fd(), kKeptMark, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
      std::ignore = write(mark.get(), stamp.data(), stamp.size());  // The disk may be full.
    }
    return unapplied != Unapplied::kNothing;
  }

  const Store& store_;
  const RetentionLimits& retention_;
  Options options_;
  std::vector<Stored> tasks_;
  std::vector<StoredBase> bases_;
  std::set<std::string> exempt_bases_;  // Their layers do not count toward the size limit.
  uint64_t directories_ = 0;            // The size of the tasks' own directories.
  LayerTally layers_;
  int64_t now_ = 0;
  RetentionReport report_;
};

// Adds to the tally of bytes stored since the last pass, and clears the tally if a pass is due.
bool is_pass_due(const Store& store, const RetentionLimits& retention, uint64_t added_bytes) {
  // The file holds the time of the last pass, and the bytes stored since.
  const Fd tally = open_at(AT_FDCWD, join_path(store.path(), "retention"), O_RDWR | O_CREAT, 0600);
  store.lock_exclusively(tally.get(), "the tally of stored tasks");
  const std::string text = read_all(tally.get());
  const auto fields = split(text, ' ');
  const int64_t last_pass = fields.size() == 2 ? parse_number<int64_t>(fields[0]).value_or(0) : 0;
  const uint64_t added =
      added_bytes + (fields.size() == 2 ? parse_number<uint64_t>(fields[1]).value_or(0) : 0);

  const int64_t now = now_nanoseconds() / kNanosecondsPerSecond;
  const int64_t interval = std::min(kIntervalSeconds, retention.age_ms.value_or(INT64_MAX) / 1000);
  const bool is_due =
      std::abs(now - last_pass) >= interval || added >= retention.bytes.value_or(UINT64_MAX) / 10;
  const std::string updated = format("{:20} {:20}", is_due ? now : last_pass, is_due ? 0 : added);
  // The write fails on a full disk, which is when a pass is needed most.
  return pwrite(tally.get(), updated.data(), updated.size(), 0) < 0 || is_due;
}

uint64_t bytes_of(const std::vector<RetentionReport::Share>& shares) {
  uint64_t bytes = 0;
  for (const RetentionReport::Share& share : shares) bytes += share.bytes;
  return bytes;
}

// Leaves a notice once. Leaves another when the kept tasks have doubled in size, or when they are
// different tasks and a day has passed.
void tell_of_kept_tasks(const Store& store, const std::vector<RetentionReport::Share>& kept) {
  constexpr int64_t kDay = kNanosecondsPerSecond * 24 * 3600;
  // Holds their size, the time, a digest of their ids.
  constexpr const char* kTold = "retention-told";
  const Fd state = open_at(AT_FDCWD, store.path(), O_PATH | O_DIRECTORY);
  if (kept.empty()) return remove_tree(state.get(), kTold);
  std::string ids;
  for (const RetentionReport::Share& task : kept) ids += task.id;
  const std::string digest = sha256_hex(ids);
  const int64_t now = now_nanoseconds();

  const std::string told = read_if_present(state.get(), kTold).value_or("");
  if (const auto fields = split(told, ' '); fields.size() == 3) {
    const bool has_doubled = bytes_of(kept) / 2 > parse_number<uint64_t>(fields[0]).value_or(0);
    const bool is_long_ago = now - parse_number<int64_t>(fields[1]).value_or(0) > kDay;
    if (!has_doubled && (!is_long_ago || fields[2] == digest)) return;
  }
  leave_notice(store.path(), kept_notice(kept));
  replace_file(state.get(), kTold, format("{} {} {}", bytes_of(kept), now, digest));
}

std::string first_ids(std::vector<std::string> ids) {
  constexpr size_t kMostNamed = 20;
  const size_t count = ids.size();
  ids.resize(std::min(count, kMostNamed));
  return join(ids, ", ") +
         (count > kMostNamed ? format(" and {} more tasks", count - kMostNamed) : "");
}

}  // namespace

std::optional<Removed> remove_ended_task(const Store& store, const TaskRecord& record,
                                         bool gives_up_apply) {
  if (!lock(record.fd(), LOCK_EX | LOCK_NB) || store.is_claimed(record.id())) return std::nullopt;
  Removed removed{record.id(), 0, false};
  if (record.is_whole()) {
    if (!gives_up_apply && has_unfinished_apply(store, record.id())) return std::nullopt;
    try {
      const Result result = record.result();
      removed.bytes = directory_bytes(record, result);
      removed.had_unapplied_changes = result.changes != 0 && !record.applied_at();
    } catch (const Error&) {
      removed.had_unapplied_changes = true;  // A damaged task may have had some.
    }
  }
  const std::vector<std::string> layers = layers_of(record);
  removed.bytes += record.layer_store().size_held_only_by(layers, record.id());
  store.remove_task(record.id());
  removed.bytes += remove_orphaned_bases(store.path(), layers);
  return removed;
}

RetentionReport enforce(const Store& store, const RetentionLimits& retention, bool even_unapplied) {
  return RetentionPass(store, retention, {.even_unapplied = even_unapplied}).run();
}

void enforce_when_due(const Store& store, const RetentionLimits& retention, uint64_t added_bytes,
                      std::optional<uid_t> caller) {
  if (!is_pass_due(store, retention, added_bytes)) return;
  tell_of_kept_tasks(
      store, RetentionPass(store, retention, {.is_automatic = true, .caller = caller}).run().kept);
}

// If the mark cannot be made, the disk is too full for the fork as well.
void note_fork_of(const TaskRecord& record) {
  const Fd mark(openat(record.fd(), kForkedMark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  futimens(mark.get(), nullptr);
}

std::string loss_notice(const std::vector<Removed>& removed) {
  std::vector<std::string> ids;
  for (const Removed& task : removed) {
    if (task.had_unapplied_changes) ids.push_back(task.id);
  }
  return ids.empty() ? "" : "removed with unapplied changes: " + first_ids(std::move(ids));
}

std::string kept_notice(const std::vector<RetentionReport::Share>& kept) {
  if (kept.empty()) return {};
  std::vector<std::string> ids;
  ids.reserve(kept.size());
  for (const RetentionReport::Share& task : kept) ids.push_back(task.id);
  return format(
      "kept past the retention limit, with unapplied changes ({:.1f} MiB): {}; take them with "
      "stockade apply ID, or drop them with stockade rm ID",
      static_cast<double>(bytes_of(kept)) / (1 << 20), first_ids(std::move(ids)));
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

}  // namespace stockade::store
