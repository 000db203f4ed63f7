#pragma once

#include <optional>
#include <string>

#include "base/os/caller.h"
#include "protocol/control.h"

namespace stockade::cli {

// Returns the sequences that ring the bell and raise the desktop's notification, and draw nothing.
// Inside tmux, which passes on no notification, it also shows a message on the status line.
std::string notify_of_question(const protocol::Question& question, const Caller& caller);
std::string question_title(const protocol::Question& question);  // Sets the window's title.

// The whole screen that Ctrl-] shows. `news` is a line at its top, if not empty.
std::string menu_screen(const std::string& task, const std::optional<protocol::Question>& question,
                        const std::string& news);

}  // namespace stockade::cli
