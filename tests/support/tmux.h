#pragma once

#include <memory>

#include "tests/support/origin.h"

namespace stockade::test {

// A repository with one commit, and a real terminal: a tmux server with one bash in the workspace.
class InTmux : public Sites {
 protected:
  void SetUp() override;
  void TearDown() override;

  void open_terminal();  // Call it once the environment is set.
  std::string tmux(const Words& arguments) const;
  void press(const Words& keys) const { tmux(Words{"send-keys"} + keys); }
  void type(const std::string& text) const { press({"-l", text}); }
  void enter(const std::string& line) const;
  void paste(const std::string& text) const;

  std::string screen() const { return tmux({"capture-pane", "-p", "-J"}); }
  testing::AssertionResult shows(const std::string& text) const;  // It waits for the text.
  std::string property(const std::string& name) const;            // One of tmux's formats.
  // The shell has the terminal again, with the modes that it had at first.
  testing::AssertionResult is_as_it_was();

 private:
  std::string modes() const;

  std::unique_ptr<Child> server_;
  std::string first_modes_;
  int probes_ = 0;
};

}  // namespace stockade::test
