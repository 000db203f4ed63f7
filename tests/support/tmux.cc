#include "tests/support/tmux.h"

#include <thread>

#include "base/text.h"

namespace stockade::test {

void InTmux::SetUp() {
  Sites::SetUp();
  environment_[0] += ":" + world().programs;
  environment_.insert(environment_.end(), {"LANG=C.UTF-8", "PS1=shell> "});
  if (!world().has_budgets) configure("[defaults]\nconfinement = 'auto'");
  host(R"(git config --global user.name Tester; git config --global user.email t@example.org
    git init -q; mkdir sub; echo a >sub/a; git add .; git commit -qm first)");
}

void InTmux::TearDown() {
  if (server_) {
    tmux({"kill-server"});
    server_->finish();
  }
  const Value live = report({"ps"});
  for (const Value& task : live["tasks"].items())
    stockade({"cancel", "--grace", "0", task["id"].text()});
  Sites::TearDown();
}

void InTmux::open_terminal() {
  server_ =
      std::make_unique<Child>(launch({"tmux", "-S", base_ + "/tmux", "-f", "/dev/null", "-D"}));
  eventually([&] { return status_at(AT_FDCWD, base_ + "/tmux").has_value(); });
  tmux({"new-session", "-d", "-x", "120", "-y", "40", "bash", "--norc"});
  EXPECT_TRUE(shows("shell>"));
  first_modes_ = modes();
}

std::string InTmux::tmux(const Words& arguments) const {
  const Outcome outcome = Child(launch(Words{"tmux", "-S", base_ + "/tmux"} + arguments)).finish();
  EXPECT_EQ(outcome.code, 0) << outcome;
  return outcome.out;
}

// An agent takes an Enter that comes with the text for part of a paste.
void InTmux::enter(const std::string& line) const {
  type(line);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  press({"Enter"});
}

void InTmux::paste(const std::string& text) const {
  tmux({"set-buffer", text});
  tmux({"paste-buffer", "-p"});
}

testing::AssertionResult InTmux::shows(const std::string& text) const {
  eventually(
      [&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        return contains(screen(), text);
      },
      120);
  return contains(screen(), text);
}

std::string InTmux::property(const std::string& name) const {
  return std::string(trim(tmux({"display-message", "-p", "#{" + name + "}"})));
}

std::string InTmux::modes() const {
  return tmux({"display-message", "-p",
               "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{mouse_sgr_flag} #{keypad_flag} "
               "#{keypad_cursor_flag} "
               "#{wrap_flag} #{scroll_region_upper} #{pane_title}"}) +
         host("stty -g -F " + property("pane_tty"));
}

testing::AssertionResult InTmux::is_as_it_was() {
  eventually([&] { return property("pane_current_command") == "bash" && modes() == first_modes_; });
  if (modes() != first_modes_)
    return testing::AssertionFailure() << modes() << "was " << first_modes_ << screen();
  press({"C-u"});
  enter(format("echo probe-$((1000 + {}))", ++probes_));
  return shows(format("\nprobe-{}", 1000 + probes_));
}

}  // namespace stockade::test
