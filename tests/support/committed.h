#pragma once

#include "base/json.h"
#include "tests/support/changed.h"

namespace stockade::test {

// A repository with one commit on main, of the twenty lines of `f`. Git has an identity on the host
// and in tasks.
class Committed : public Changed {
 protected:
  Committed() {
    write(home_ + "/.gitconfig",
          "[user]\nname = Ann\nemail = ann@example.org\n[init]\ndefaultBranch = main\n"
          "[protocol \"file\"]\nallow = always\n[advice]\ndetachedHead = false\n");
    host("seq 20 >f; git init -q; git add f; git commit -qm first");
  }

  // Returns the id of a task that has run the script and been sealed.
  std::string ended(const std::string& script, const Words& flags = {}) {
    const Outcome outcome = run_words(Words{"--git-author"} + flags, {"sh", "-ec", script});
    EXPECT_EQ(outcome.code, 0) << outcome;
    return outcome.result["id"].text();
  }
  std::string inside(const std::string& id, const std::string& script) const {
    const Outcome outcome = stockade({"exec", id, "--", "sh", "-ec", script});
    EXPECT_EQ(outcome.code, 0) << outcome;
    return outcome.out;
  }
  static std::string commit_of(const std::string& name) {
    return format("echo {0} >{0}; git add {0}; git commit -qm {0}; ", name);
  }

  // The refs, the index and the files.
  std::string state() const {
    return host(
        "git symbolic-ref -q HEAD || git rev-parse HEAD; git for-each-ref; git stash list; git "
        "ls-files -s; find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} "
        "+ | sort");
  }
  // The subjects of HEAD's commits but for merges, in order of name, and then what is uncommitted.
  std::string history() const {
    return host(
        "git fsck --no-dangling; git log --no-merges --format=%s | sort | xargs; git status "
        "--short");
  }

  testing::AssertionResult succeeds(const Words& arguments, const std::string& text = "") const {
    const Outcome outcome = stockade(arguments);
    if (outcome.code != 0) return testing::AssertionFailure() << outcome;
    return contains(outcome.out, text);
  }
  // It exits with 1, says `text` and writes nothing.
  testing::AssertionResult conflicts(const Words& arguments, const std::string& text) const {
    const std::string before = state();
    const Outcome outcome = stockade(arguments);
    if (outcome.code != 1 || state() != before) return testing::AssertionFailure() << outcome;
    return contains(outcome.err, text);
  }
};

}  // namespace stockade::test
