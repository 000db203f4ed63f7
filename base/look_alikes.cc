#include "base/look_alikes.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <array>

#include "base/format.h"

namespace stockade {
namespace {

struct CodeRange {
  unsigned first;
  unsigned last;
  const char* name;
};

constexpr const char* kInvisible = "an invisible character";
constexpr const char* kOddSpace = "a space of another width";

// The first range that holds a character names it. The invisible ones are Unicode's
// Default_Ignorable_Code_Point.
constexpr auto kLookAlikes = std::to_array<CodeRange>({
    {0x09, 0x09, "a tab"},
    {0x0a, 0x0a, "a line feed"},
    {0x0d, 0x0d, "a carriage return"},
    {0x00, 0x1f, "a control character"},
    {0x7f, 0x9f, "a control character"},
    {0xa0, 0xa0, "a no-break space"},
    {0xab, 0xab, "an angle quote"},
    {0xad, 0xad, "a soft hyphen"},
    {0xb4, 0xb4, "an accent that looks like a quote"},
    {0xbb, 0xbb, "an angle quote"},
    {0x02dc, 0x02dc, "a character that looks like ~"},
    {0x034f, 0x034f, kInvisible},
    {0x061c, 0x061c, kInvisible},
    {0x115f, 0x1160, kInvisible},
    {0x1680, 0x1680, kOddSpace},
    {0x17b4, 0x17b5, kInvisible},
    {0x180b, 0x180f, kInvisible},
    {0x2000, 0x200a, kOddSpace},
    {0x200b, 0x200b, "a zero-width space"},
    {0x200c, 0x200d, "a zero-width character"},
    {0x200e, 0x200f, "a direction mark"},
    {0x2010, 0x2015, "a dash that looks like -"},
    {0x2018, 0x201f, "a curly quote"},
    {0x2024, 0x2026, "a character that looks like dots"},
    {0x2028, 0x2029, "a line separator"},
    {0x202a, 0x202e, "a direction mark"},
    {0x202f, 0x202f, "a narrow no-break space"},
    {0x2032, 0x2037, "a prime that looks like a quote"},
    {0x2039, 0x203a, "an angle quote"},
    {0x2044, 0x2044, "a character that looks like /"},
    {0x204e, 0x204e, "a character that looks like *"},
    {0x205f, 0x205f, kOddSpace},
    {0x2060, 0x206f, kInvisible},
    {0x2212, 0x2212, "a minus sign that looks like -"},
    {0x2215, 0x2215, "a character that looks like /"},
    {0x2217, 0x2217, "a character that looks like *"},
    {0x223c, 0x223c, "a character that looks like ~"},
    {0x2800, 0x2800, kInvisible},
    {0x3000, 0x3000, kOddSpace},
    {0x3002, 0x3002, "a full stop that looks like ."},
    {0x3164, 0x3164, kInvisible},
    {0xfe00, 0xfe0f, "a variation selector"},
    {0xfeff, 0xfeff, "a byte order mark"},
    {0xff01, 0xff5e, "a full-width form of an ASCII character"},
    {0xffa0, 0xffa0, kInvisible},
    {0xfff0, 0xfffc, kInvisible},
    {0xfffd, 0xfffd, "a replacement character"},
    {0x1bca0, 0x1bca3, kInvisible},
    {0x1d173, 0x1d17a, kInvisible},
    {0xe0000, 0xe0fff, kInvisible},
});

struct Decoded {
  unsigned code;
  size_t size;
};

// A byte that is not UTF-8 is read as Latin-1, so that a Latin-1 no-break space is found too.
Decoded decode_first(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  if (rapidjson::UTF8<>::Decode(stream, &code)) return {code, stream.Tell()};
  return {static_cast<unsigned char>(text[0]), 1};
}

}  // namespace

size_t first_character_size(std::string_view text) {
  return text.empty() ? 0 : decode_first(text).size;
}

std::optional<LookAlike> leading_look_alike(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const Decoded first = decode_first(text);
  const auto* range = std::ranges::find_if(kLookAlikes, [&](const CodeRange& candidate) {
    return candidate.first <= first.code && first.code <= candidate.last;
  });
  if (range == kLookAlikes.end()) return std::nullopt;
  return LookAlike{first.size, format("U+{:04X} ({})", first.code, range->name)};
}

std::optional<LookAlike> trailing_look_alike(std::string_view text) {
  while (first_character_size(text) < text.size()) text.remove_prefix(first_character_size(text));
  return leading_look_alike(text);
}

}  // namespace stockade
