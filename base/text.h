#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stockade {

// The non-empty pieces of `text`. They point into it.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Whether `word` is one of `words`, which are set apart by spaces.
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

// Empty unless the whole of `text` is a number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

// `bytes` with U+FFFD in place of whatever is not UTF-8.
std::string as_utf8(std::string_view bytes);
// `bytes` with escapes in place of whatever a terminal would obey, or could not show.
std::string printable(std::string_view bytes);
// `word` as a shell reads it back, safe to print and to paste.
std::string shell_quoted(std::string_view word);
// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates);

}  // namespace stockade
