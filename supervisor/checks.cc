#include "supervisor/checks.h"

#include <unistd.h>

#include <algorithm>

#include "common/text.h"
#include "records/files/snapshot.h"

namespace stockade {
namespace {

constexpr off_t kLongestFeedback = 4096;

Policy policy_for_checks(Policy policy, const Caller& caller) {
  FilePolicy& files = policy.files;
  if (files.mode == WorkspaceMode::kInPlace) files.mode = WorkspaceMode::kCopy;
  for (const PathGrant& grant : std::exchange(files.write, {})) {
    struct stat status{};
    // A socket or a device would be a way out.
    if (stat(caller.expand(grant.path).c_str(), &status) == 0 &&
        (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))) {
      files.copy.insert(grant);
    }
  }
  files.volumes.clear();
  files.private_paths.clear();
  policy.audit = AuditLevel::kBasic;
  policy.network = {};
  policy.setup = {};
  policy.credentials.clear();
  policy.providers.clear();
  policy.providers_if_present.clear();
  return policy;
}

std::string end_of_log(int directory) {
  const Fd log = open_if_present(directory, kStdoutLog, O_RDONLY);
  if (!log) return {};
  check(lseek(log.get(), std::max<off_t>(0, status_of(log.get()).st_size - kLongestFeedback),
              SEEK_SET),
        "seek in a log");
  const std::string text = read_all(log.get());
  return text.ends_with('\n') ? text : text + "\n";
}

}  // namespace

Check::Check(const Surroundings& surroundings, const TaskRecord& record, const Enclosure& task,
             std::string command)
    : surroundings_(surroundings), record_(record), task_(task), command_(std::move(command)) {}

CheckResult Check::run() {
  CheckResult outcome{.name = command_};
  try {
    const Fd directory = make_directory(record_.fd(), kCheckDirectory, S_IRWXU);
    const Result& result = ending_ = run_in(directory.get());
    outcome.started = true;
    outcome.passed = result.status == Status::kExited && result.exit_code == 0 &&
                     std::ranges::count(result.warnings, kCgroupRemains) == 0;
    outcome.feedback = end_of_log(directory.get()) + result.reason;
    enclosure_.reset();
  } catch (const Error& error) {
    enclosure_.reset();
    outcome.feedback = error.what();
  }
  remove_tree(record_.fd(), kCheckDirectory);
  return outcome;
}

Result Check::run_in(int directory) {
  RunRequest request = task_.request();
  request.command = {"/bin/sh", "-c", command_};
  request.stdio = {.one_output = true};
  request.detached = false;
  request.wiring = {};
  request.owns_scope = false;  // The scope has been made ready already.
  enclosure_ =
      std::make_unique<Enclosure>(surroundings_, policy_for_checks(task_.policy(), request.caller),
                                  request, Fd(), Enclosure::Hooks());
  enclosure_->furnish(directory, [&](int layers) {
    in_child([&] {
      copy_layers(task_.layers(), layers, [&](const std::string& name) {
        return std::ranges::count(task_.files().roots(), name, &CopiedRoot::layer) > 0;
      });
      return Value();
    });
  });
  enclosure_->start(directory, nullptr);
  surroundings_.loop.run();
  return enclosure_->conclude();
}

void Check::cancel() const {
  if (enclosure_) enclosure_->cancel("the task was cancelled", {});
}

}  // namespace stockade
