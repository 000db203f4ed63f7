#include "engine/images/file_mode.h"

#include <sys/stat.h>

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

// Returns the bits that the letters of one side of a clause stand for, or nothing for a wrong one.
std::optional<mode_t> bits_of(std::string_view letters, std::string_view known,
                              const std::vector<mode_t>& meanings) {
  mode_t bits = 0;
  for (const char letter : letters) {
    if (known.find(letter) == std::string_view::npos) return std::nullopt;
    bits |= meanings[known.find(letter)];
  }
  return bits;
}

}  // namespace

mode_t changed_mode(mode_t mode, const std::string& change) {
  const auto malformed = [&] {
    return Error(format("\"{}\" is no mode", change), "write it as 755, or as u+x");
  };
  mode_t octal = 0;
  const auto [end, error] = std::from_chars(change.data(), change.data() + change.size(), octal, 8);
  if (error == std::errc{} && end == change.data() + change.size() && octal <= 07777)
    return (mode & S_IFMT) | octal;
  if (change.empty()) throw malformed();
  for (std::string_view clause : split(change, ',')) {
    const size_t sign = clause.find_first_of("+-=");
    const std::optional<mode_t> who =
        bits_of(sign == 0 ? "a" : clause.substr(0, sign), "ugoa", {04700, 02070, 01007, 07777});
    if (!who || sign == std::string_view::npos) throw malformed();
    for (clause.remove_prefix(sign); !clause.empty();) {
      const std::string_view letters = clause.substr(1, clause.find_first_of("+-=", 1) - 1);
      const mode_t if_searched = S_ISDIR(mode) || (mode & 0111) != 0 ? 0111 : 0;
      const std::optional<mode_t> what =
          bits_of(letters, "rwxXstugo",
                  {0444, 0222, 0111, if_searched, 06000, 01000, (mode >> 6 & 7) * 0111,
                   (mode >> 3 & 7) * 0111, (mode & 7) * 0111});
      if (!what) throw malformed();
      if (clause[0] == '=') mode &= ~*who;
      mode = clause[0] == '-' ? mode & ~(*who & *what) : mode | (*who & *what);
      clause.remove_prefix(1 + letters.size());
    }
  }
  return mode;
}

}  // namespace stockade::engine
