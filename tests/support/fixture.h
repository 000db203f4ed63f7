#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/format.h"
#include "tests/support/child.h"
#include "tests/support/world.h"

namespace stockade::test {

testing::AssertionResult contains(const std::string& text, const std::string& part);
// It exited with 0, and its stdout was exactly `expected`.
testing::AssertionResult printed(const Outcome& outcome, const std::string& expected);
// Exit 125, nothing ran, and the message holds each of `parts` and a cure.
testing::AssertionResult refused(const Outcome& outcome, const Words& parts);
// The entry of the result's denials for `target`; null if there is none.
Value denial_of(const Outcome& outcome, const std::string& target);

constexpr const char* kGit =
    "git -c user.name=test -c user.email=test@example.org -c init.defaultBranch=main";

// A fresh home, workspace and state directory, and a clean environment. Every test ends with the
// check that nothing of its tasks is left.
class Scratch : public testing::Test {
 protected:
  Scratch();
  void TearDown() override;

  // `stockade run FLAGS -- sh -c SCRIPT`, in the workspace.
  Outcome run(const Words& flags, const std::string& script, std::string_view input = {});
  Outcome run(const std::string& script) { return run({}, script); }
  Outcome run_words(const Words& flags, const Words& command, std::string_view input = {});
  // Starts such a run. Its result goes to a file of its own, which finish() reads.
  Child start(const Words& flags, const std::string& script);
  Outcome finish(Child& task, std::string_view input = {});

  // Returns the id. With no script, the task idles.
  std::string detach(const Words& flags, const std::string& script = "") const;
  Value report(const Words& arguments) const;  // What a command prints with --json.

  Launch launch(Words arguments) const { return {std::move(arguments), environment_, directory_}; }
  Words run_line(const Words& flags) const;
  Outcome stockade(const Words& arguments) const;
  // Runs a script outside any sandbox, where $S stands for `stockade run`.
  Outcome try_host(const std::string& script) const;
  std::string host(const std::string& script) const;  // It must succeed. Returns stdout.

  void write(const std::string& path, const std::string& text) const;
  // Each path, type, mode, owner, size and digest beneath a directory.
  std::string listing(const std::string& directory) const;

  std::string records() const;  // The state directory that has the tasks.
  // What tasks have left: processes, cgroups, mounts and state.
  static std::string stray_processes();
  std::string stray_resources() const;

  static Words with_probe(const Words& flags = {});  // Shows the probe at /probe.

  const std::string base_;
  const std::string workspace_ = base_ + "/workspace";
  const std::string home_ = base_ + "/home";
  const std::string outside_ = base_ + "/outside";
  std::string state_ = base_ + "/state";
  std::string directory_ = workspace_;
  Words environment_;

 private:
  Child start_words(const Words& flags, const Words& command);

  std::map<pid_t, std::string> result_files_;
  int runs_ = 0;
};

}  // namespace stockade::test
