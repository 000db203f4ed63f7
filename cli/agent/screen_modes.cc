#include "cli/agent/screen_modes.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace stockade::cli {
namespace {

constexpr size_t kLongestSequence = 1 << 20;
constexpr size_t kDeepestKeyboardStack = 16;
// The modes whose first state every terminal agrees on. Wrapping and the cursor begin on.
constexpr std::array kModesThatBeginOn = {7, 25};
constexpr std::array kModesThatBeginOff = {1,    5,    9,    66,   69,   1000, 1001, 1002, 1003,
                                           1004, 1005, 1006, 1015, 1016, 2004, 2026, 2031, 2048};
constexpr const char* kWholeScreenScrolls =
    "\x1b"
    "7\x1b[r\x1b"
    "8";

std::vector<int> numbers_of_sequence(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view number : split(text, ';'))
    numbers.push_back(parse_number<int>(number).value_or(0));
  return numbers;
}

size_t unfinished_character(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const auto byte = static_cast<unsigned char>(text[text.size() - back]);
    if (byte >= 0xc0) return back < (byte >= 0xf0 ? 4U : byte >= 0xe0 ? 3U : 2U) ? back : 0;
    if (byte < 0x80) break;
  }
  return 0;
}

std::string keyboard_setting(const std::vector<int>& stack) {
  std::string text = stack[0] == 0 ? "" : format("\x1b[={}u", stack[0]);
  for (size_t at = 1; at < stack.size(); ++at) text += format("\x1b[>{}u", stack[at]);
  return text;
}

std::string keyboard_undoing(const std::vector<int>& stack) {
  return (stack.size() > 1 ? format("\x1b[<{}u", stack.size() - 1) : "") +
         (stack[0] == 0 ? "" : "\x1b[=0u");
}

}  // namespace

// Another escape, CAN or SUB ends a sequence early.
size_t escape_sequence_length(std::string_view bytes) {
  if (bytes.size() < 2) return 0;
  const bool is_string = std::string_view("]P_^X").find(bytes[1]) != std::string_view::npos;
  const bool is_control = bytes[1] == '[';
  for (size_t at = is_string || is_control ? 2 : 1; at < bytes.size(); ++at) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    if (byte == 0x18 || byte == 0x1a || (byte == '\a' && bytes[1] == ']')) return at + 1;
    if (byte == 0x1b && !is_string) return at;
    if (byte == 0x1b) return at + 1 == bytes.size() ? 0 : bytes[at + 1] == '\\' ? at + 2 : at;
    if (!is_string && byte >= (is_control ? 0x40 : 0x30)) return at + 1;
  }
  return 0;
}

std::string ScreenModes::take(std::string_view output) {
  std::string text = std::exchange(unfinished_, {}).append(output);
  size_t end = text.size() - unfinished_character(text);
  for (size_t at = 0; (at = text.find('\x1b', at)) != std::string::npos;) {
    const size_t length = escape_sequence_length(std::string_view(text).substr(at));
    if (length == 0) {
      if (text.size() - at < kLongestSequence) end = at;
      break;
    }
    const std::string_view sequence = std::string_view(text).substr(at, length);
    if (sequence ==
        "\x1b"
        "c")
      *this = {};
    if (sequence == "\x1b=") others_["\x1b>"] = sequence;
    if (sequence == "\x1b>") others_.erase("\x1b>");
    if (sequence.starts_with("\x1b[") && length > 2 && sequence.back() != 'm')
      take_control(sequence);
    if (sequence.starts_with("\x1b[>4") && sequence.back() == 'm') others_["\x1b[>4m"] = sequence;
    if (sequence.starts_with("\x1b]")) take_command(sequence);
    at += length;
  }
  unfinished_ = text.substr(end);
  text.resize(end);
  return text;
}

void ScreenModes::take_control(std::string_view sequence) {
  const char last = sequence.back();
  const char kind = sequence[2];
  const std::string_view inner = sequence.substr(2, sequence.size() - 3);
  if (kind == '?' && (last == 'h' || last == 'l')) {
    for (const int mode : numbers_of_sequence(inner.substr(1)))
      take_private_mode(mode, last == 'h');
  } else if (last == 'u' && (kind == '>' || kind == '<' || kind == '=')) {
    take_keyboard(kind, numbers_of_sequence(inner.substr(1)));
  } else if (last == 'q' && inner.ends_with(' ')) {
    others_["\x1b[0 q"] = sequence;
  } else if (last == 'r' && inner.empty()) {
    others_.erase(kWholeScreenScrolls);
  } else if (last == 'r' && inner.find_first_not_of("0123456789;") == std::string_view::npos) {
    others_[kWholeScreenScrolls] = format(
        "\x1b"
        "7{}\x1b"
        "8",
        sequence);
  }
}

void ScreenModes::take_private_mode(int mode, bool is_on) {
  if (mode == 47 || mode == 1047 || mode == 1049) is_alternate_ = is_on;
  const bool begins_on = std::ranges::count(kModesThatBeginOn, mode) > 0;
  if (!begins_on && std::ranges::count(kModesThatBeginOff, mode) == 0) return;
  if (is_on == begins_on) {
    changed_.erase(mode);
  } else {
    changed_.insert(mode);
  }
}

void ScreenModes::take_keyboard(char kind, const std::vector<int>& numbers) {
  std::vector<int>& stack = keyboards_.at(is_alternate_ ? 1 : 0);
  const int first = numbers.empty() ? 0 : numbers[0];
  if (kind == '>' && stack.size() < kDeepestKeyboardStack) stack.push_back(first);
  if (kind == '<')
    stack.resize(stack.size() - std::min<size_t>(std::max(first, 1), stack.size() - 1));
  if (kind != '=') return;
  const int how = numbers.size() > 1 ? numbers[1] : 1;
  stack.back() = how == 2 ? stack.back() | first : how == 3 ? stack.back() & ~first : first;
}

void ScreenModes::take_command(std::string_view sequence) {
  const std::string_view number = sequence.substr(2, sequence.find_first_of(";\a\x1b", 2) - 2);
  if (is_among(number, "0 2")) title_ = sequence;
  if (is_among(number, "10 11 12") && sequence.find('?') == std::string_view::npos)
    others_[format("\x1b]1{}\a", number)] = sequence;
  if (is_among(number, "110 111 112")) others_.erase(format("\x1b]{}\a", number));
  if (sequence.starts_with("\x1b]9;4;")) others_["\x1b]9;4;0\a"] = sequence;  // A progress bar.
}

std::string ScreenModes::setting() const {
  std::string text = keyboard_setting(keyboards_[0]);
  if (is_alternate_) text += "\x1b[?1049h" + keyboard_setting(keyboards_[1]);
  for (const int mode : changed_)
    text += format("\x1b[?{}{}", mode, std::ranges::count(kModesThatBeginOn, mode) > 0 ? 'l' : 'h');
  for (const auto& [undo, sequence] : others_) text += sequence;
  return text;
}

std::string ScreenModes::undoing() const {
  std::string text;
  for (const auto& [undo, sequence] : others_) text += undo;
  for (const int mode : changed_)
    text += format("\x1b[?{}{}", mode, std::ranges::count(kModesThatBeginOn, mode) > 0 ? 'h' : 'l');
  if (is_alternate_) text += keyboard_undoing(keyboards_[1]) + "\x1b[?1049l";
  return text + keyboard_undoing(keyboards_[0]);
}

}  // namespace stockade::cli
