#pragma once

#include <optional>
#include <string>
#include <string_view>

// Which of the host's settings files a task may read. Being readable by everyone is not enough,
// since administrators leave tokens in such files.
namespace stockade {

// Returns whether `text` has a long word of both letters and digits, as a token does.
bool has_random_word(std::string_view text);

// Returns whether a package manager or a shell usually keeps credentials in a file or directory of
// this name. Such a file is never shown: its credential may be part of a URL's path, where no
// search could find it.
bool is_credential_store(std::string_view name);

// Returns the text of a settings file without any comment that seems to hold a credential. Returns
// nothing if the file is binary, or if a setting seems to be a credential or a proxy, which a task
// could not reach.
std::optional<std::string> public_text(std::string_view text);

}  // namespace stockade
