#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Small operations on strings. None of them depends on the locale.
namespace stockade {

// Returns the pieces of `text` between separators, without the empty ones. The pieces point into
// `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
// Removes spaces, tabs and line breaks from both ends.
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);  // Changes only ASCII letters.
// Returns whether `word` is in `words`, a list that is separated by spaces.
bool is_among(std::string_view word, std::string_view words);

template <typename Range>
std::string join(const Range& pieces, std::string_view separator) {
  std::string text;
  std::string_view lead;
  for (const auto& piece : pieces) {
    text.append(lead).append(piece);
    lead = separator;
  }
  return text;
}

// Returns nothing unless the whole of `text` is a number that fits the type.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

// Replaces each byte that is not valid UTF-8 with U+FFFD.
std::string as_utf8(std::string_view bytes);
// Replaces control characters, invisible characters and invalid bytes with \xNN, so that the text
// cannot steer a terminal.
std::string printable(std::string_view bytes);
// Quotes `word` for a shell, if it needs quotes. The result is safe to print and to paste.
std::string shell_quoted(std::string_view word);
// Returns the candidate that `word` is most likely a typo for: the nearest within two edits.
std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates);

}  // namespace stockade
