#include "cli/agent/key_reader.h"

#include <re2/re2.h>

#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "cli/agent/screen_modes.h"

namespace stockade::cli {
namespace {

constexpr std::string_view kPasteBegins = "\x1b[200~";
constexpr std::string_view kPasteEnds = "\x1b[201~";

char key_of_sequence(const std::string& sequence) {
  static const RE2 kitty(R"(\x1b\[(\d+)[\d:]*(?:;(\d*)(?::[12])?(?:;[\d:]*)?)?u)");
  static const RE2 xterm(R"(\x1b\[27;(\d+);(\d+)~)");
  constexpr int kCtrl = 4;
  constexpr int kLocks = 64 | 128;
  int code = 0;
  std::string modifiers;
  if (!RE2::FullMatch(sequence, kitty, &code, &modifiers) &&
      !RE2::FullMatch(sequence, xterm, &modifiers, &code))
    return 0;
  const int held = (parse_number<int>(modifiers).value_or(1) - 1) & ~kLocks;
  if (code >= 0x80 || (held != 0 && held != kCtrl)) return 0;
  return static_cast<char>(held == kCtrl && code >= '@' ? code & 0x1f : code);
}

}  // namespace

std::string_view KeyReader::Input::pasted() const {
  return std::string_view(bytes).substr(kPasteBegins.size(),
                                        bytes.size() - kPasteBegins.size() - kPasteEnds.size());
}

std::string KeyReader::as_paste(std::string_view text) {
  return format("{}{}{}", kPasteBegins, text, kPasteEnds);
}

// Esc alone must go at once, so nothing but a paste is waited for.
std::vector<KeyReader::Input> KeyReader::take(std::string_view bytes) {
  const size_t searched = held_.size() - std::min(held_.size(), kPasteEnds.size());
  held_.append(bytes);
  std::vector<Input> inputs;
  std::string_view rest = held_;
  while (!rest.empty()) {
    Input input;
    if (rest.starts_with(kPasteBegins)) {
      const size_t end = rest.find(kPasteEnds, inputs.empty() ? searched : 0);
      if (end == std::string_view::npos) break;
      input = {std::string(rest.substr(0, end + kPasteEnds.size())), 0, true};
    } else if (const size_t length = rest[0] == '\x1b' ? escape_sequence_length(rest) : 0;
               length > 1) {
      input.bytes = rest.substr(0, length);
      input.key = key_of_sequence(input.bytes);
    } else {
      input = {std::string(1, rest[0]), (rest[0] & 0x80) != 0 ? '\0' : rest[0]};
    }
    rest.remove_prefix(input.bytes.size());
    inputs.push_back(std::move(input));
  }
  held_.erase(0, held_.size() - rest.size());
  return inputs;
}

KeyReader::Input KeyReader::flush() {
  return {std::exchange(held_, {})};
}

}  // namespace stockade::cli
