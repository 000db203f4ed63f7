#include "gateway/models/image_tokens.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/digest.h"

namespace stockade::gateway {
namespace {

// Returns the big-endian number of `size` bytes at `offset`. Decodes only the base64 round it.
std::optional<uint64_t> number_in_base64(std::string_view text, size_t offset, size_t size) {
  const size_t start = offset / 3 * 4;
  const std::string bytes = from_base64(text.substr(std::min(start, text.size()), 8)).value_or("");
  if (bytes.size() < (offset % 3) + size) return std::nullopt;
  uint64_t number = 0;
  for (const unsigned char byte : bytes.substr(offset % 3, size)) number = (number << 8) | byte;
  return number;
}

std::optional<std::pair<uint64_t, uint64_t>> sides_of_image(std::string_view text) {
  const auto sides = [&](size_t offset, size_t size) {
    const auto one = number_in_base64(text, offset, size);
    const auto other = number_in_base64(text, offset + size, size);
    return one && other && *one > 0 && *other > 0 ? std::optional(std::pair(*one, *other))
                                                  : std::nullopt;
  };
  // A PNG's signature, and the start of its header.
  if (text.starts_with("iVBORw0KGgoAAAANSUhE")) return sides(16, 4);
  if (!text.starts_with("/9j/")) return std::nullopt;
  // A JPEG is a series of segments: a marker and a length. The frame's header has the sides.
  size_t offset = 2;
  for (int segments = 0; segments < 64; ++segments) {
    const uint64_t marker = number_in_base64(text, offset, 2).value_or(0);
    if (marker >= 0xffc0 && marker <= 0xffc2) return sides(offset + 5, 2);
    const bool is_skipped = marker == 0xffc4 || marker == 0xffdb || marker == 0xffdd ||
                            (marker >= 0xffe0 && marker <= 0xfffe);
    if (!is_skipped) break;
    offset += 2 + number_in_base64(text, offset + 2, 2).value_or(0);
  }
  return std::nullopt;
}

}  // namespace

uint64_t most_image_tokens(std::string_view in_base64, policies::Api api, std::string_view model) {
  // Providers scale a larger picture down.
  const uint64_t largest = api == policies::Api::kAnthropic ? 5000 : 50'000;
  const auto sides = sides_of_image(in_base64);
  // That model bills a tile as 33 times the usual number of tokens.
  if (!sides || model.find("gpt-4o-mini") != std::string_view::npos) return largest;
  // Anthropic bills a token for 28 pixels square. OpenAI bills up to 2.46 for 32 square, or by
  // tiles, of which a picture has at most eight.
  const uint64_t patches = ((sides->first / 28) + 1) * ((sides->second / 28) + 1);
  return std::min(largest, api == policies::Api::kAnthropic
                               ? patches + (patches / 10) + 100
                               : std::max<uint64_t>(2 * patches, 1500));
}

}  // namespace stockade::gateway
