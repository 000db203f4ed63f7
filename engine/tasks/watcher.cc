#include "engine/tasks/watcher.h"

#include <sys/file.h>

#include "base/os/bounded_wait.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

// Has a line for each watcher that failed: the time at which the run ended, and the exit code.
constexpr const char* kWatcherFile = "watcher";

}  // namespace

WatcherLock::WatcherLock(const store::TaskRecord& record) : record_(record.present()) {
  if (!record.open_if_present(kWatcherFile))
    record.access().replace_file(record.fd(), kWatcherFile, "");
  file_ = record.open(kWatcherFile);
  lock_or_give_up(file_.get(), LOCK_SH, "a command that waits for task " + record.id(), {});
}

void WatcherLock::fail(const store::Result& ended, int code) const {
  record_.access().replace_file(record_.fd(), kWatcherFile,
                                format("{}{} {}\n", record_.read(kWatcherFile), ended.ended, code));
}

int await_watchers(const Context& context, const store::TaskRecord& record,
                   const store::Result& ended) {
  const Fd file = record.open_if_present(kWatcherFile);
  if (!file) return ended.run_exit_code();
  lock_or_give_up(file.get(), LOCK_EX, "the apply or the result of task " + record.id(),
                  context.wait_notice());
  lock(file.get(), LOCK_UN);
  const std::string failures = record.read(kWatcherFile);
  for (const std::string_view line : split(failures, '\n')) {
    if (!line.starts_with(ended.ended + " ")) continue;
    context.notify({format("the --apply or --result of task {} failed", record.id()),
                    "the next command says why"});
    return parse_number<int>(line.substr(ended.ended.size() + 1)).value_or(store::kExitRefused);
  }
  return ended.run_exit_code();
}

}  // namespace stockade::engine
