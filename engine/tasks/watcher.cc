#include "engine/tasks/watcher.h"

#include <sys/file.h>

#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

// Has a line for each watcher that failed: the time at which the run ended, the exit code, and the
// result if the checks failed on the merged tree.
constexpr const char* kWatcherFile = "watcher";

}  // namespace

WatcherLock::WatcherLock(const store::TaskRecord& record) : record_(record.present()) {
  if (!record.open_if_present(kWatcherFile))
    record.access().replace_file(record.fd(), kWatcherFile, "");
  file_ = record.open(kWatcherFile);
  lock_or_give_up(file_.get(), LOCK_SH, "a command that waits for task " + record.id(), {});
}

void WatcherLock::fail(const store::Result& ended, int code) const {
  const bool has_verdict = ended.status == store::Status::kVerifyFailed;
  record_.access().replace_file(record_.fd(), kWatcherFile,
                                format("{}{} {} {}\n", record_.read(kWatcherFile), ended.ended,
                                       code, has_verdict ? to_json(ended.to_value()) : ""));
}

WaitResult await_watchers(const Context& context, const store::TaskRecord& record,
                          const store::Result& ended) {
  const Fd file = record.open_if_present(kWatcherFile);
  if (!file) return {ended, ended.run_exit_code()};
  lock_or_give_up(file.get(), LOCK_EX, "the apply or the result of task " + record.id(),
                  context.wait_notice());
  lock(file.get(), LOCK_UN);
  const std::string failures = record.read(kWatcherFile);
  for (const std::string_view line : split(failures, '\n')) {
    if (!line.starts_with(ended.ended + " ")) continue;
    context.notify({format("the --apply or --result of task {} failed", record.id()),
                    "the next command says why"});
    const std::string_view rest = line.substr(ended.ended.size() + 1);
    const std::string_view code = rest.substr(0, rest.find(' '));
    const std::string_view verdict = trim(rest.substr(code.size()));
    return {verdict.empty() ? ended : store::Result::from(parse_json(verdict, kWatcherFile)),
            parse_number<int>(code).value_or(store::kExitRefused)};
  }
  return {ended, ended.run_exit_code()};
}

}  // namespace stockade::engine
