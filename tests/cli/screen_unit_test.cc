// What a session makes of a terminal's output and input.

#include <gtest/gtest.h>

#include <random>

#include "cli/agent/key_reader.h"
#include "cli/agent/screen_modes.h"

namespace stockade::cli {
namespace {

constexpr std::string_view kBusyScreen =
    "\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?1000;1006h\x1b[?25lé€😀\x1b]12;#fff\a\x1b]2;title\x1b\\\x1b[>"
    "4;2m\x1b[?1000l\x1bPq#0\x1b\\text";

TEST(ScreenModes, EachIsUndoneOnTheScreenThatHasIt) {
  ScreenModes modes;
  EXPECT_EQ(modes.take(kBusyScreen), kBusyScreen);
  EXPECT_EQ(modes.undoing(), "\x1b[>4m\x1b]112\a\x1b[?25h\x1b[?1006l\x1b[<1u\x1b[?1049l\x1b[<1u");
  ScreenModes again;
  again.take(modes.setting());
  EXPECT_EQ(again.undoing(), modes.undoing());
  modes.take(
      "\x1b"
      "c");
  EXPECT_EQ(modes.undoing(), "");
}

TEST(ScreenModes, OutputIsCutOnlyBetweenSequencesAndCharacters) {
  ScreenModes whole;
  whole.take(kBusyScreen);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    ScreenModes modes;
    std::string shown;
    for (std::string_view rest = kBusyScreen; !rest.empty();) {
      const std::string_view piece = rest.substr(0, 1 + (random() % 5));
      rest.remove_prefix(piece.size());
      const std::string taken = modes.take(piece);
      EXPECT_EQ(ScreenModes().take(taken), taken);
      shown += taken;
    }
    EXPECT_EQ(shown, kBusyScreen);
    EXPECT_EQ(modes.setting(), whole.setting());
  }
}

TEST(KeyReader, AKeyIsKnownInEachEncodingButNotInAPasteOrOnRelease) {
  const auto key_of = [](std::string_view bytes) { return KeyReader().take(bytes).at(0).key; };
  for (const char* bytes : {"\x1d", "\x1b[93;5u", "\x1b[93;133:1u", "\x1b[27;5;93~"})
    EXPECT_EQ(key_of(bytes), '\x1d') << bytes;
  for (const char* bytes : {"\x1b[93;5:3u", "\x1b[?93u", "\x1b[93;7u", "\x1b[200~\x1d\x1b[201~"})
    EXPECT_EQ(key_of(bytes), 0) << bytes;
  EXPECT_EQ(key_of("\x1b"), '\x1b');
  KeyReader reader;
  EXPECT_EQ(reader.take("a\x1b[200~one\x1b[2").size(), 1);
  EXPECT_EQ(reader.take("01~b").at(0).pasted(), "one");
}

}  // namespace
}  // namespace stockade::cli
