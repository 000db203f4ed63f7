#include "engine/tasks/watcher.h"

#include "base/console.h"
#include "base/text.h"
#include "store/bounded_wait.h"

namespace stockade::engine {
namespace {

// A line for each failure: when that run ended, and the exit code.
constexpr const char* kWatcherFile = "watcher";

}  // namespace

WatcherLock::WatcherLock(const store::TaskRecord& record)
    : file_(open_at(record.fd(), kWatcherFile, O_WRONLY | O_CREAT | O_APPEND, 0600)) {
  store::lock_or_give_up(file_.get(), LOCK_SH, "a command that waits for task " + record.id());
}

void WatcherLock::fail(const store::Result& ended, int code) const {
  write_all(file_.get(), format("{} {}\n", ended.ended, code));
}

int await_watchers(const store::TaskRecord& record, const store::Result& ended) {
  const Fd file = open_if_present(record.fd(), kWatcherFile, O_RDONLY);
  if (!file) return ended.run_exit_code();
  store::lock_or_give_up(file.get(), LOCK_EX, "the apply or the result of task " + record.id());
  lock(file.get(), LOCK_UN);
  const std::string failures = read_all(file.get());
  for (const std::string_view line : split(failures, '\n')) {
    if (!line.starts_with(ended.ended + " ")) continue;
    tell(format("the --apply or --result of task {} failed", record.id()),
         "the next command says why");
    return parse_number<int>(line.substr(ended.ended.size() + 1)).value_or(store::kExitRefused);
  }
  return ended.run_exit_code();
}

}  // namespace stockade::engine
