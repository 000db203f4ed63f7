#pragma once

#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {

// A scratch directory for tests of a task's changes.
class Changed : public Scratch {
 protected:
  // Runs a script that must succeed, and returns the task's id.
  std::string task(const Words& flags, const std::string& script) {
    const Outcome outcome = run(flags, script);
    EXPECT_EQ(outcome.code, 0) << outcome;
    return outcome.result["id"].text();
  }
  // Each path with its type, mode, owner and content.
  std::string tree(const std::string& directory) const {
    return host(format(
        "cd {}; find . -mindepth 1 -printf '%p %y %m %U %l\\n' -type f -exec cksum {{}} + | sort",
        shell_quoted(directory)));
  }
  void make_repository() const {
    write("tracked", "one\n");
    host(format("{0} init -q; git add .; {0} commit -qm first", kGit));
  }
};

}  // namespace stockade::test
