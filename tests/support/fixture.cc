#include "tests/support/fixture.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/task_record.h"

namespace stockade::test {
namespace {

Words names_in(const std::string& path) {
  const Fd directory = open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY);
  return directory ? list_directory(directory.get()) : Words();
}

// A run returns before its supervisor has sealed, and a script may look at the state directory.
void await_seals(const std::string& state) {
  const auto is_sealing = [&](const std::string& id) {
    try {
      const Fd claim = open_at(AT_FDCWD, format("{}/live/{}", state, id), O_RDONLY);
      const store::TaskRecord task(state, id,
                                   open_at(AT_FDCWD, format("{}/tasks/{}", state, id), O_PATH),
                                   FileAccess::direct());
      return store::has_ended(task.result().status) && !lock(claim.get(), LOCK_SH | LOCK_NB);
    } catch (const Error&) {
      return false;  // It has gone, or has not begun.
    }
  };
  eventually([&] { return std::ranges::none_of(names_in(state + "/live"), is_sealing); });
}

}  // namespace

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess() << text;
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

testing::AssertionResult printed(const Outcome& outcome, const std::string& expected) {
  if (outcome.code == 0 && outcome.out == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected \"" << expected << "\", got " << outcome;
}

testing::AssertionResult refused(const Outcome& outcome, const Words& parts) {
  if (outcome.code != 125 || !outcome.out.empty() ||
      (!outcome.result.is_null() && outcome.status() != "refused")) {
    return testing::AssertionFailure() << "not refused: " << outcome;
  }
  for (const std::string& part : parts + Words{"cure: "}) {
    if (auto found = contains(outcome.err, part); !found) return found;
  }
  return testing::AssertionSuccess();
}

Value denial_of(const Outcome& outcome, const std::string& target) {
  for (const Value& denial : outcome.result["denied"].items()) {
    if (denial["target"].text() == target) return denial;
  }
  return {};
}

Scratch::Scratch() : base_(join_path(world().scratch, hex(random_bytes(4)))) {
  for (const std::string& path : {workspace_, home_, outside_}) make_directories(path, 0755);
  environment_ = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + home_, "STOCKADE_HOME=" + state_,
                  "S=" + join(run_line({}), " "),
                  "STOCKADE_LAUNCHER=" + (world().launcher.empty() ? "none" : world().launcher)};
}

void Scratch::TearDown() {
  std::string processes;  // Not counted again: the launcher may be replacing its spare by then.
  eventually([&] {
    processes = stray_processes();
    return processes.empty() && (world().launcher.empty() || names_in(records() + "/live").empty());
  });
  EXPECT_EQ(processes, "");
  EXPECT_EQ(stray_resources(), "");
  // One failure must not fail the rest. Every process in sight is this test's.
  for (const std::string& name : names_in("/proc")) {
    if (const pid_t pid = parse_number<pid_t>(name).value_or(1); pid != 1 && pid != getpid())
      kill(pid, SIGKILL);
  }
  for (const std::string& id : names_in(records() + "/live")) stockade({"cancel", "--grace=0", id});
  if (HasFailure()) stockade({"ps"});
  remove_tree(open_at(AT_FDCWD, world().scratch, O_PATH).get(), base_name(base_));
}

std::string Scratch::stray_processes() {
  std::string strays;
  bool has_seen_spare = false;
  for (const std::string& name : names_in("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(1);
    // The launcher keeps a supervisor ready. A process that has just ended has no name.
    const std::string program = name_of(pid);
    if (!world().launcher.empty() &&
        (program.empty() || program.starts_with("stockade-launch") ||
         (program.starts_with("stockade-superv") && !std::exchange(has_seen_spare, true))))
      continue;
    if (pid != 1 && pid != getpid()) strays += format("process {} {}\n", pid, program);
  }
  return strays;
}

std::string Scratch::stray_resources() const {
  std::string strays;
  for (const std::string& cgroup : world().cgroups) {
    for (const std::string& parent :
         {cgroup, cgroup + "/runner", format("{}/runner/user-{}.stockade", cgroup, kTestUser),
          format("{}/user-{}.stockade", cgroup, kTestUser)}) {
      for (const std::string& name : names_in(parent)) {
        if (name.starts_with("stockade-")) strays += format("cgroup {}/{}\n", parent, name);
      }
    }
  }
  for (const std::string& id : names_in(records() + "/live")) strays += format("claim {}\n", id);
  for (const std::string& id : names_in(records() + "/tasks")) {
    const std::string task = format("{}/tasks/{}", records(), id);
    const Words names = names_in(task) + names_in(task + "/files");
    if (std::ranges::count(names, "task.json") == 0) strays += format("half a task {}\n", id);
    for (const std::string& name : names) {
      if (name.starts_with("work-") || name.starts_with("disk") || name == "control" ||
          name == "check")
        strays += format("{}/{}\n", id, name);
    }
  }
  const std::string mounts = read_file(AT_FDCWD, "/proc/self/mountinfo");
  for (const std::string_view line : split(mounts, '\n')) {
    if (line.find(base_) != std::string_view::npos) strays += format("mount {}\n", line);
  }
  return strays;
}

std::string Scratch::records() const {
  const auto name = world().launcher.empty()
                        ? std::nullopt
                        : read_if_present(AT_FDCWD, state_ + "/launcher-store");
  return name ? join_path(world().stores, trim(*name)) : state_;
}

Words Scratch::run_line(const Words& flags) const {
  const Words fallback = world().has_budgets ? Words() : Words{"--confinement", "auto"};
  return Words{world().stockade(), "run"} + fallback + flags;
}

Words Scratch::with_probe(const Words& flags) {
  return Words{"--read", world().probe() + ":/probe"} + flags;
}

Child Scratch::start_words(const Words& flags, const Words& command) {
  const std::string file = format("{}/result-{}.json", base_, runs_++);
  Child task(launch(run_line(Words{"--result", file} + flags) + Words{"--"} + command));
  result_files_[task.pid()] = file;
  return task;
}

Child Scratch::start(const Words& flags, const std::string& script) {
  return start_words(flags, {"sh", "-c", script});
}

Outcome Scratch::finish(Child& task, std::string_view input) {
  Outcome outcome = task.finish(input);
  const std::string& file = result_files_.at(task.pid());
  if (access(file.c_str(), F_OK) == 0) outcome.result = parse_json(read_file(AT_FDCWD, file), file);
  return outcome;
}

Outcome Scratch::run_words(const Words& flags, const Words& command, std::string_view input) {
  Child task = start_words(flags, command);
  return finish(task, input);
}

Outcome Scratch::run(const Words& flags, const std::string& script, std::string_view input) {
  return run_words(flags, {"sh", "-c", script}, input);
}

Outcome Scratch::stockade(const Words& arguments) const {
  return Child(launch(Words{world().stockade()} + arguments)).finish();
}

std::string Scratch::detach(const Words& flags, const std::string& script) const {
  const Words command = script.empty() ? Words() : Words{"--", "sh", "-c", script};
  const Outcome outcome = Child(launch(run_line(Words{"--detach"} + flags) + command)).finish();
  if (outcome.code != 0) throw Error("a task did not detach: " + outcome.all());
  return std::string(trim(outcome.out));
}

Value Scratch::report(const Words& arguments) const {
  const Outcome outcome = stockade(arguments + Words{"--json"});
  return parse_json(outcome.out, outcome.err);
}

Outcome Scratch::try_host(const std::string& script) const {
  await_seals(records());
  return Child(launch({"sh", "-ec", script})).finish();
}

std::string Scratch::host(const std::string& script) const {
  const Outcome outcome = try_host(script);
  if (outcome.code != 0) throw Error(format("{} failed: {}", script, outcome.all()));
  return outcome.out;
}

void Scratch::write(const std::string& path, const std::string& text) const {
  const std::string full = join_path(workspace_, path);
  make_directories(parent_path(full), 0755);
  write_all(open_at(AT_FDCWD, full, O_WRONLY | O_CREAT | O_TRUNC, 0644).get(), text);
}

std::string Scratch::listing(const std::string& directory) const {
  return host(
      format("cd {}; find . -printf '%p %y %m %U %s %T@\\n' -type f -exec cksum {{}} + | sort",
             shell_quoted(directory)));
}

}  // namespace stockade::test
