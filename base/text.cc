#include "base/text.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/format.h"

namespace stockade {
namespace {

struct Character {
  std::string_view bytes;
  std::optional<unsigned> code;  // Has no value if the byte is not valid UTF-8.
};

Character take_character(std::string_view& text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  const bool valid = rapidjson::UTF8<>::Decode(stream, &code);
  const Character character{text.substr(0, valid ? stream.Tell() : 1),
                            valid ? std::optional(code) : std::nullopt};
  text.remove_prefix(character.bytes.size());
  return character;
}

bool is_control(unsigned code) {
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  // Joiners and variation selectors are left, since emoji and some scripts need them.
  const bool is_invisible = code == 0x200b || code == 0x2028 || code == 0x2029 || code == 0xfeff ||
                            (code >= 0x2060 && code <= 0x2064) ||
                            (code >= 0xe0000 && code <= 0xe007f);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders || is_invisible;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string as_utf8(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char c) { return c < 0x80; }))
    return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const Character character = take_character(bytes);
    text += character.code ? character.bytes : "\uFFFD";
  }
  return text;
}

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Character character = take_character(bytes);
    if (character.code && !is_control(*character.code)) {
      text += character.bytes;
    } else {
      for (const unsigned char byte : character.bytes) text += format("\\x{:02x}", byte);
    }
  }
  return text;
}

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) ||
           std::string_view("_-+=%@:,./").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  const bool needs_escapes = printable(word) != word;
  std::string body;
  for (const char c : word) {
    if (c == '\'') {
      body += needs_escapes ? "\\'" : "'\\''";
    } else {
      body.append(c == '\\' && needs_escapes ? 2 : 1, c);
    }
  }
  return format("{}'{}'", needs_escapes ? "$" : "", printable(body));
}

std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates) {
  std::optional<std::string> best;
  size_t best_distance = 3;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = edit_distance(word, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace stockade
