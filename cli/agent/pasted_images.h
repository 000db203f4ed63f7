#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/context.h"
#include "store/store.h"

// An agent takes a picture by its path or from the clipboard, and a task can reach neither. These
// copy the picture into the task's /tmp, and return its path there, to be pasted.
namespace stockade::cli {

// Returns nothing unless all of the text is paths of pictures on the host, as a terminal writes
// them when files are dropped on it.
std::optional<std::string> copy_dropped_images(const engine::Context& context,
                                               const store::TaskRecord& task,
                                               std::string_view text);
// Returns nothing if the clipboard has no picture, or neither wl-paste nor xclip can read it.
std::optional<std::string> copy_clipboard_image(const engine::Context& context,
                                                const store::TaskRecord& task);

}  // namespace stockade::cli
