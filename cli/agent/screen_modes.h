#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::cli {

// Follows the modes that a program's output sets in a terminal, such as the alternate screen, mouse
// reports and the keyboard's protocol. With it they can be taken back, and set again later. It
// keeps nothing of what is on the screen.
class ScreenModes {
 public:
  // Returns the output so far, up to the end of the last whole character or escape sequence. The
  // rest is returned by a later call. So anything may be written to the terminal between two calls.
  std::string take(std::string_view output);

  std::string setting() const;  // Sets the modes, in a terminal that has its usual ones.
  std::string undoing() const;
  bool is_on_alternate_screen() const { return is_alternate_; }
  const std::string& title() const { return title_; }  // The whole sequence that set it, if any.

 private:
  void take_control(std::string_view sequence);
  void take_private_mode(int mode, bool is_on);
  void take_keyboard(char kind, const std::vector<int>& numbers);
  void take_command(std::string_view sequence);

  std::string unfinished_;
  bool is_alternate_ = false;
  std::set<int> changed_;  // The private modes that are not as a terminal begins.
  // Kitty's stack of keyboard flags, which each screen has for itself. The first entry is its
  // floor.
  std::array<std::vector<int>, 2> keyboards_ = {{{0}, {0}}};
  std::map<std::string, std::string>
      others_;  // The sequence that set each, by the one that undoes it.
  std::string title_;
};

// Returns the length of the escape sequence at the start of `bytes`, or 0 if it is not whole yet.
size_t escape_sequence_length(std::string_view bytes);

}  // namespace stockade::cli
