#include "client/changes/transaction.h"

#include <unistd.h>

#include <array>

#include "common/clock.h"
#include "common/console.h"
#include "common/deputy.h"
#include "common/digest.h"
#include "common/json.h"
#include "common/links.h"
#include "common/monitor_protocol.h"
#include "common/path.h"
#include "common/process.h"
#include "records/files/baseline.h"

namespace stockade {
namespace {

using Type = Content::Type;

constexpr const char* kDirectory = "applying";

struct Step {
  size_t root;
  std::string path;
  std::string staged;  // Its name in the staging directory.
  Type wanted;
  mode_t mode;
  // What was there when it was checked. Anything else is somebody's newer work.
  bool was_directory;
  uint64_t inode;
  int64_t mtime;
  std::string digest;
};

struct Intent {
  std::string task_id;
  bool commits = false;
  bool is_whole = false;
  Caller caller;
  std::vector<std::string> roots;
  std::vector<Step> steps;

  std::string staging() const { return ".stockade-apply-" + task_id; }
};

void save(const Intent& intent, int directory) {
  Value steps = Value::Array{};
  for (const Step& s : intent.steps) {
    steps.push(Value::Array{s.root, s.path, s.staged, static_cast<int>(s.wanted), s.mode,
                            s.was_directory, s.inode, s.mtime, s.digest});
  }
  replace_file_durably(directory, intent.task_id,
                       to_byte_json(Object{{"task", intent.task_id},
                                           {"commits", intent.commits},
                                           {"whole", intent.is_whole},
                                           {"caller", intent.caller.to_value()},
                                           {"roots", Value::list(intent.roots)},
                                           {"steps", std::move(steps)}}));
}

Intent intent_from(const Value& value) {
  Intent intent{value["task"].text(), value["commits"].flag(), value["whole"].flag(),
                Caller::from(value["caller"]), value["roots"].texts()};
  for (const Value& step : value["steps"].items()) {
    const Value::Array& s = step.items();
    intent.steps.push_back({s.at(0).as<size_t>(), s.at(1).text(), s.at(2).text(),
                            static_cast<Type>(s.at(3).integer()), s.at(4).as<mode_t>(),
                            s.at(5).flag(), s.at(6).as<uint64_t>(), s.at(7).integer(),
                            s.at(8).text()});
  }
  return intent;
}

// The host's side of an intent. All of it is done with the caller's rights.
class Host {
 public:
  explicit Host(const Intent& intent) : intent_(intent) {
    const AsCaller as_caller(intent.caller);
    for (const std::string& root : intent.roots)
      roots_.push_back(status_at(AT_FDCWD, root) ? open_real_directory(root, O_RDONLY) : Fd());
  }

  void stage(const Step& step, const Review& review, const Review::Item& item) const {
    const Node node = review.content_of(item);
    const Fd original = node.is_file() ? review.view(item.change).open_file(node) : Fd();
    const AsCaller as_caller(intent_.caller);
    const int root = roots_.at(step.root).get();
    Fd staging = descend(root, intent_.staging());
    if (!staging) staging = make_directory(root, intent_.staging(), S_IRWXU);

    std::string digest;
    if (node.is_link()) {
      const std::string target = View::link_target(node);
      check(symlinkat(target.c_str(), staging.get(), step.staged.c_str()), "write {}", item.path);
      digest = sha256_hex(target);
    } else {
      const Fd file = open_at(staging.get(), step.staged, O_RDWR | O_CREAT | O_EXCL, 0600);
      copy_bytes(original.get(), file.get());
      check(lseek(file.get(), 0, SEEK_SET), "read {} back", item.path);
      digest = sha256_of_file(file.get());
      const std::array<timespec, 2> times = {node.status.st_atim, node.status.st_mtim};
      check(fchmod(file.get(), step.mode), "set the mode of {}", item.path);
      check(futimens(file.get(), times.data()), "date {}", item.path);
    }
    give_to_owner(step, staging.get(), step.staged);
    if (digest != item.change.wanted.digest)
      throw Error(format("{} is no longer what the task left", item.path), "see stockade verify");
  }

  void commit() const {
    const AsCaller as_caller(intent_.caller);
    const std::vector<Step> backwards(intent_.steps.rbegin(), intent_.steps.rend());
    for (const Step& step : backwards) at_parent(step, &Host::clear);
    for (const Step& step : intent_.steps) at_parent(step, &Host::put);
    for (const Step& step : backwards) at_parent(step, &Host::set_mode);
  }

  void note_in(Baseline& baseline) const {
    for (const Step& step : intent_.steps) {
      const Fd& root = roots_.at(step.root);
      const Fd parent = root ? descend(root.get(), parent_path(step.path)) : Fd();
      baseline.note_applied(join_path(intent_.roots.at(step.root), step.path),
                            {step.wanted, step.mode, step.digest},
                            parent ? status_at(parent.get(), base_name(step.path)) : std::nullopt);
    }
  }

  void remove_staging() const {
    const AsCaller as_caller(intent_.caller);
    for (const Fd& root : roots_) {
      if (root) remove_tree(root.get(), intent_.staging());
    }
  }

  void sync() const {
    for (const Fd& root : roots_) {
      if (root) check(syncfs(root.get()), "sync the workspace");
    }
  }

 private:
  using Present = std::optional<struct stat>;
  using Action = void (Host::*)(const Step&, int, const std::string&, const Present&) const;

  void at_parent(const Step& step, Action action) const {
    const Fd& root = roots_.at(step.root);
    const Fd parent = root ? descend(root.get(), parent_path(step.path)) : Fd();
    const std::string name = base_name(step.path);
    if (parent) (this->*action)(step, parent.get(), name, status_at(parent.get(), name));
  }

  static bool is_as_checked(const Step& step, const struct stat& present) {
    return present.st_ino == step.inode && nanoseconds_of(present.st_mtim) == step.mtime;
  }

  // A directory that still holds something, hidden or held back, stays.
  void clear(const Step& step, int parent, const std::string& name, const Present& present) const {
    if (!present || step.was_directory != S_ISDIR(present->st_mode)) return;
    if (step.was_directory && step.wanted != Type::kDirectory) {
      if (unlinkat(parent, name.c_str(), AT_REMOVEDIR) < 0 && errno != ENOTEMPTY && errno != EBUSY)
        check(-1, "remove {}", step.path);
    } else if (!step.was_directory && step.staged.empty() && is_as_checked(step, *present)) {
      check(unlinkat(parent, name.c_str(), 0), "remove {}", step.path);
    }
  }

  void put(const Step& step, int parent, const std::string& name, const Present& present) const {
    if (step.wanted == Type::kDirectory && !present) {
      check(mkdirat(parent, name.c_str(), S_IRWXU), "make {}", step.path);
    }
    if (step.wanted == Type::kDirectory && !step.was_directory) give_to_owner(step, parent, name);
    const Fd staging =
        step.staged.empty() ? Fd() : descend(roots_.at(step.root).get(), intent_.staging());
    if (!staging || !status_at(staging.get(), step.staged)) return;
    if (present && !is_as_checked(step, *present))
      return tell(format("warning: {} changed during the apply, and is left as it is", step.path));
    check(renameat(staging.get(), step.staged.c_str(), parent, name.c_str()), "write {}",
          step.path);
  }

  void set_mode(const Step& step, int parent, const std::string& name,
                const Present& present) const {
    if (step.wanted != Type::kDirectory || !present || !S_ISDIR(present->st_mode)) return;
    const Fd directory = open_beneath(parent, name, O_PATH | O_DIRECTORY);
    check(chmod(proc_path(directory.get()).c_str(), step.mode | (present->st_mode & 07000)),
          "set the mode of {}", step.path);
  }

  // Root's task stood in for the workspace's owner.
  void give_to_owner(const Step& step, int parent, const std::string& name) const {
    if (intent_.caller.uid != 0) return;
    const struct stat owner = status_of(roots_.at(step.root).get());
    check(fchownat(parent, name.c_str(), owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW), "own {}",
          step.path);
  }

  const Intent& intent_;
  std::vector<Fd> roots_;
};

void record_apply(const Store& store, const TaskRecord& record, const Caller& caller,
                  const Value& paths) {
  if (!deputy())
    return record.record_act(SigningKey(store.path()), "apply",
                             {{"caller", caller.uid}, {"paths", paths}});
  deputy()->ask(to_monitor::kApplied, {{"id", record.id()}},
                {sealed_file("paths", to_byte_json(paths)).get()});
}

// Finishes an intent that commits, and undoes one that does not.
void settle(const Store& store, const Intent& intent) {
  const Host host(intent);
  if (intent.commits) host.commit();
  host.remove_staging();
  if (intent.commits) host.sync();
  if (const std::optional<TaskRecord> record =
          intent.commits ? store.open_task(intent.task_id) : std::nullopt) {
    Value paths = Value::Array{};
    for (const Step& step : intent.steps)
      paths.push(join_path(intent.roots.at(step.root), step.path));
    Baseline baseline(record->layers().get());
    host.note_in(baseline);
    baseline.save(record->layers().get());
    if (intent.is_whole) record->set_applied(now_nanoseconds());
    record_apply(store, *record, intent.caller, paths);
  }
}

// Each is named for its task, or "intent". A worker of the service can settle only its own user's.
std::vector<std::string> stored_intents(int directory) {
  std::vector<std::string> names = list_directory(directory);
  std::erase_if(names, [&](const std::string& name) {
    return name.starts_with('.') || !status_at(directory, name);
  });
  return names;
}

void settle_stored(const Store& store, int directory) {
  for (const std::string& name : stored_intents(directory)) {
    const Intent intent = intent_from(parse_byte_json(read_file(directory, name, SIZE_MAX)));
    if (deputy() && intent.caller.uid != geteuid()) continue;
    try {
      settle(store, intent);
      remove_tree(directory, name);
    } catch (const Error& error) {
      throw error.at(format("an apply of task {} is unfinished", intent.task_id))
          .with_cure("mend that, and any command will finish it");
    }
    tell(format("an apply of task {} was cut short; it is now {}", intent.task_id,
                intent.commits ? "finished" : "undone"));
  }
}

std::vector<Step> steps_for(const Review& review, const Comparison& comparison) {
  std::vector<Step> steps;
  for (const auto& [item, present] : comparison.pending) {
    const Change& change = item->change;
    const bool is_staged = change.wanted.exists() && !change.wanted.is_directory();
    steps.push_back({change.root, change.path,
                     is_staged ? std::to_string(item - review.items().data()) : "",
                     change.wanted.type, change.wanted.mode, present && S_ISDIR(present->st_mode),
                     present ? present->st_ino : 0, present ? nanoseconds_of(present->st_mtim) : 0,
                     change.wanted.digest});
  }
  return steps;
}

Fd open_lock(const Store& store) {
  return open_at(store.directory(kDirectory).get(), ".", O_RDONLY);
}

}  // namespace

Transaction::Transaction(const Store& store) : store_(store), lock_(open_lock(store)) {
  lock(lock_.get(), LOCK_EX);
  settle_stored(store_, lock_.get());
}

void Transaction::settle_abandoned(const std::string& state) {
  const std::string path = join_path(state, kDirectory);
  if (access(path.c_str(), F_OK) < 0 ||
      stored_intents(open_at(AT_FDCWD, path, O_PATH).get()).empty())
    return;
  const Store store(state);
  const Fd directory = open_lock(store);
  if (!lock(directory.get(), LOCK_EX | LOCK_NB)) return;
  in_child([&] {  // A user namespace is not for the command that happens to find this.
    unlock_task_files();
    settle_stored(store, directory.get());
    return Value();
  });
}

std::vector<Conflict> Transaction::apply(const Review& review, const TaskRecord& record) const {
  const bool is_whole = review.leaves_nothing();
  Comparison comparison = compare_with_host(review);
  if (!comparison.conflicts.empty()) return comparison.conflicts;
  if (comparison.pending.empty()) {
    if (is_whole && !record.applied_at()) record.set_applied(now_nanoseconds());
    return {};
  }

  Intent intent{record.id(), false, is_whole, review.definition().caller};
  for (const CopiedRoot& root : review.definition().roots) intent.roots.push_back(root.source);
  const auto finish = [&] {
    settle(store_, intent);
    remove_tree(lock_.get(), intent.task_id);
  };
  save(intent, lock_.get());
  try {
    const Host host(intent);
    const std::vector<Step> steps = steps_for(review, comparison);
    for (size_t index = 0; index < steps.size(); ++index) {
      if (!steps[index].staged.empty())
        host.stage(steps[index], review, *comparison.pending[index].item);
    }
    host.sync();
    comparison = compare_with_host(review);  // Staging may have taken a while.
    intent.steps = steps_for(review, comparison);
    intent.commits = comparison.conflicts.empty();
    if (intent.commits) save(intent, lock_.get());
  } catch (const Error& error) {
    intent.commits = false;
    finish();
    throw error.at("nothing was written");
  }
  finish();
  return comparison.conflicts;
}

}  // namespace stockade
