#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::cli {

// Cuts a terminal's input into keys and pastes. A key is known in the usual encoding, in kitty's
// and in xterm's modifyOtherKeys, since an agent may have switched either of those on.
class KeyReader {
 public:
  struct Input {
    std::string bytes;  // As the terminal sent them.
    char key = 0;  // The ASCII character, with Ctrl as a control character. 0 for anything else.
    bool is_paste = false;

    std::string_view pasted() const;
  };

  std::vector<Input> take(std::string_view bytes);
  // A paste is held until it ends. If the rest does not come, flush() gives it up.
  bool is_holding() const { return !held_.empty(); }
  Input flush();

  static std::string as_paste(std::string_view text);

 private:
  std::string held_;
};

}  // namespace stockade::cli
