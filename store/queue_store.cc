#include "store/queue_store.h"

#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/text.h"
#include "store/apply_files.h"

namespace stockade::store {
namespace {

constexpr int kQueueFormat = 1;
constexpr size_t kIdDigits = 12;

}  // namespace

Result QueueEntry::queued() const {
  Result result{
      .id = id, .status = Status::kQueued, .labels = {{"caller", caller}}, .created = created};
  for (const auto& [key, value] :
       request["labels"].is_null() ? Object() : request["labels"].members())
    result.labels[key] = value.text();
  if (!request["harness"].is_null())
    std::tie(result.harness, result.digest) =
        std::tie(request["harness"].text(), request["digest"].text());
  if (!request["command"].is_null())
    result.command = as_utf8(join(request["command"].texts(), " ").substr(0, 1000));
  return result;
}

bool QueueStore::is_id(const std::string& text) {
  return text.size() == kIdDigits && from_hex(text);
}

void QueueStore::prepare() const {
  const Fd top = store_.directory(name_.c_str());
  if (!access().status_at(top.get(), "salt"))
    access().replace_file_durably(top.get(), "salt", random_bytes(32));
}

std::string QueueStore::id_for(const std::string& caller, const std::string& key) const {
  const std::string salt = access().read_file(store_.directory(name_.c_str()).get(), "salt");
  return sha256_hex(format("{}{}\n{}", salt, caller, key)).substr(0, kIdDigits);
}

bool QueueStore::has(const std::string& caller, const std::string& id) const {
  return access().status_at(directory("tickets/" + caller).get(), id).has_value();
}

// The link in queue/ is made first, so that a crash cannot leave an entry that will never run.
bool QueueStore::accept(const QueueEntry& queue_entry) const {
  const Fd own = open_at(directory("tickets/" + queue_entry.caller).get(), ".", O_RDONLY);
  const Fd queued = open_at(directory("queue").get(), ".", O_RDONLY);
  const Fd file = open_at(own.get(), ".", O_TMPFILE | O_WRONLY, 0600);
  write_all(file.get(), to_json(Object{{"format", kQueueFormat},
                                       {"id", queue_entry.id},
                                       {"caller", queue_entry.caller},
                                       {"created", queue_entry.created},
                                       {"request", queue_entry.request},
                                       {"request_digest", queue_entry.request_digest}}));
  const int64_t created = from_utc_text(queue_entry.created);
  const std::array<timespec, 2> times = {
      {{.tv_nsec = UTIME_OMIT},
       {created / kNanosecondsPerSecond, created % kNanosecondsPerSecond}}};
  check(futimens(file.get(), times.data()), "date a queue entry");
  store_.lock_exclusively(own.get(), "the caller's queue");
  if (status_at(own.get(), queue_entry.id)) return false;
  for (const Fd* place : {&queued, &own}) {
    const int linked = linkat(AT_FDCWD, proc_path(file.get()).c_str(), place->get(),
                              queue_entry.id.c_str(), AT_SYMLINK_FOLLOW);
    if (linked < 0 && errno != EEXIST) check(linked, "queue the task");
  }
  lock(own.get(), LOCK_UN);
  for (const Fd* written : {&file, &queued, &own}) check(fsync(written->get()), "sync the queue");
  return true;
}

QueueEntry QueueStore::read(int file) {
  const Value queue_entry = parse_json(read_all(file), "a queue entry");
  return {queue_entry["id"].text(), queue_entry["caller"].text(), queue_entry["created"].text(),
          queue_entry["request"], queue_entry["request_digest"].text()};
}

std::optional<QueueEntry> QueueStore::find(const std::string& caller, const std::string& id) const {
  const Fd file = is_id(id)
                      ? access().open_if_present(directory("tickets/" + caller).get(), id, O_RDONLY)
                      : Fd();
  return file ? std::optional(read(file.get())) : std::nullopt;
}

std::optional<QueueEntry> QueueStore::find_anybodys(const std::string& id) const {
  for (const std::string& caller : callers()) {
    if (std::optional<QueueEntry> queue_entry = find(caller, id)) return queue_entry;
  }
  return std::nullopt;
}

std::vector<std::string> QueueStore::callers() const {
  return access().list_directory(directory("tickets").get());
}

std::vector<std::pair<std::string, std::string>> QueueStore::times_and_ids(
    const std::string& caller) const {
  const Fd own = directory("tickets/" + caller);
  std::vector<std::pair<std::string, std::string>> all;
  for (const std::string& id : access().list_directory(own.get())) {
    if (const auto status = access().status_at(own.get(), id))
      all.emplace_back(utc_text(nanoseconds_of(status->st_mtim)), id);
  }
  return all;
}

std::vector<std::string> QueueStore::queue() const {
  return access().list_directory(directory("queue").get());
}

bool QueueStore::is_queued(const std::string& id) const {
  return access().status_at(directory("queue").get(), id).has_value();
}

Fd QueueStore::hold(const std::string& id) const {
  Fd file = access().open_if_present(directory("queue").get(), id, O_RDONLY);
  // The holder may look idle while it waits for a supervisor that has much to copy.
  if (file)
    store_.lock_exclusively(file.get(), "the start of task " + id,
                            {.idle = std::chrono::minutes(10)});
  return file && is_queued(id) ? std::move(file) : Fd();
}

void QueueStore::dequeue(const std::string& id) const {
  access().remove_tree(directory("queue").get(), id);
}

void QueueStore::end_unstarted(const QueueEntry& queue_entry, Status status,
                               const Error& error) const {
  Result result = queue_entry.queued();
  std::tie(result.status, result.reason, result.cure, result.ended) =
      std::tuple(status, error.what(), error.cure(), utc_text(now_nanoseconds()));
  access().replace_file_durably(directory("unstarted").get(), queue_entry.id,
                                to_json(result.to_value()));
  dequeue(queue_entry.id);
}

std::optional<Result> QueueStore::unstarted(const std::string& id) const {
  const std::optional<std::string> text =
      access().read_if_present(directory("unstarted").get(), id);
  return text ? std::optional(Result::from(parse_json(*text, id))) : std::nullopt;
}

bool QueueStore::forget_unstarted(const std::string& id) const {
  const Fd ended = directory("unstarted");
  if (is_queued(id) || !access().status_at(ended.get(), id)) return false;
  access().remove_tree(ended.get(), id);
  return true;
}

// An event is one short write, "ID CALLER\n", so the pipe never holds part of one.
void QueueStore::announce(int pipe, const std::string& id, const std::string& caller) {
  write_all(pipe, format("{} {}\n", id, caller));
}

std::vector<QueueEvent> QueueStore::read_events(int pipe) {
  std::array<char, 4096> chunk;
  std::string lines;
  for (ssize_t size = 0; (size = ::read(pipe, chunk.data(), chunk.size())) > 0;)
    lines.append(chunk.data(), size);
  std::vector<QueueEvent> events;
  for (const std::string_view line : split(lines, '\n')) {
    if (const size_t space = line.find(' '); space != std::string_view::npos)
      events.push_back({std::string(line.substr(0, space)), std::string(line.substr(space + 1))});
  }
  return events;
}

void QueueStore::prune() const {
  const std::string yesterday = utc_text(now_nanoseconds() - (kNanosecondsPerSecond * 24 * 3600));
  std::set<std::string> applied;  // Their callers can still undo them.
  for (const std::string& file : list_directory(store_.directory(kAppliesDirectory).get()))
    applied.insert(file.substr(0, file.find('-')));
  for (const std::string& caller : callers()) {
    for (const auto& [time, id] : times_and_ids(caller)) {
      const std::optional<Result> ended = time < yesterday ? unstarted(id) : std::nullopt;
      if (time >= yesterday || is_queued(id) || store_.open_task(id) || applied.contains(id) ||
          (ended && ended->ended >= yesterday))
        continue;
      for (const std::string& place : std::vector<std::string>{"tickets/" + caller, "unstarted"})
        access().remove_tree(directory(place).get(), id);
    }
  }
}

}  // namespace stockade::store
