#include "supervisor/checks.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "store/files/snapshot.h"

namespace stockade {
namespace {

constexpr off_t kLongestLogTail = 4096;

std::string end_of_log(int directory) {
  const Fd log = open_if_present(directory, kStdoutLog, O_RDONLY);
  if (!log) return {};
  check(lseek(log.get(), std::max<off_t>(0, status_of(log.get()).st_size - kLongestLogTail),
              SEEK_SET),
        "seek in a log");
  const std::string text = read_all(log.get());
  return text.ends_with('\n') ? text : text + "\n";
}

}  // namespace

Orders Check::orders_for(const Enclosure& task) {
  Orders orders = task.orders();
  FilePolicy& files = orders.files;
  if (files.mode == WorkspaceMode::kInPlace) files.mode = WorkspaceMode::kCopy;
  for (const PathGrant& grant : std::exchange(files.write, {})) {
    struct stat status{};
    // A socket or a device would be a way out.
    if (stat(task.request().caller.expand(grant.path).c_str(), &status) == 0 &&
        (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))) {
      files.copy.insert(grant);
    }
  }
  files.volumes.clear();
  files.private_paths.clear();
  orders.audit = AuditLevel::kBasic;
  orders.egress = {};
  orders.setup.clear();
  return orders;
}

CheckResult Check::run(Brief brief) {
  CheckResult outcome{.name = brief.name};
  note_("check", {{"command", brief.name}});
  try {
    const Fd directory = make_directory(record_.fd(), kCheckDirectory, S_IRWXU);
    ending_ = run_in(directory.get(), std::move(brief));
    outcome.started = true;
    outcome.passed = ending_.status == Status::kExited && ending_.exit_code == 0;
    outcome.feedback = end_of_log(directory.get()) + ending_.reason;
  } catch (const Error& error) {
    outcome.feedback = error.what();
  }
  enclosure_.reset();
  remove_tree(record_.fd(), kCheckDirectory);
  note_(
      "check_ended",
      {{"passed", outcome.passed}, {"feedback", outcome.feedback}, {"result", ending_.to_value()}});
  return outcome;
}

Result Check::run_in(int directory, Brief brief) {
  RunRequest request = task_.request();
  request.command = brief.command;
  request.stdio = {.one_output = true};
  request.detached = false;
  request.harness = {};
  request.owns_scope = false;  // The scope has been made ready already.
  const auto note_network = [this](std::string_view type, Object fields) {
    if (is_among(type, "connection connection_ended unreachable request reply denial"))
      note_(type, std::move(fields));
  };
  enclosure_ = std::make_unique<Enclosure>(
      surroundings_, brief.orders, request, std::move(brief.secrets),
      Enclosure::Hooks{.note = note_network, .furnish = brief.furnish, .is_check = true});
  enclosure_->furnish(directory, [&](int layers) {
    in_child([&] {
      copy_layers(task_.layers(), layers, [&](const std::string& name) {
        return name == Privacy::kUnopenedMark ||
               std::ranges::count(task_.files().roots(), name, &CopiedRoot::layer) > 0;
      });
      return Value();
    });
  });
  enclosure_->start(directory, nullptr);
  enclosure_->run();
  Result ending = enclosure_->conclude();
  if (enclosure_->has_opened_private_files() && !task_.has_opened_private_files())
    task_.close_gate("a check opened one, and its feedback may tell of it");
  return ending;
}

void Check::cancel() const {
  if (enclosure_) enclosure_->cancel("the task was cancelled", {});
}

}  // namespace stockade
