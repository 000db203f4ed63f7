// The table of commands, and the parser of command lines.

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "cli/invocation.h"

namespace stockade::cli {
namespace {

using Texts = std::vector<std::string>;

// Splits a line as a shell would, up to a pipe, a redirection or a comment.
Texts shell_words(std::string_view line) {
  Texts words;
  char quote = 0;
  bool is_in_word = false;
  for (const char c : line) {
    if (!quote && !is_in_word && std::string_view("|<>#&;").find(c) != std::string_view::npos)
      break;
    if (!quote && c == ' ') {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (c == quote) {
      quote = 0;
    } else if (!quote && (c == '\'' || c == '"')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  EXPECT_EQ(quote, 0) << line;
  return words;
}

std::string parse_failure(const Texts& words) {
  try {
    parse_command_line(words);
  } catch (const Error& error) {
    return format("{}; {}", error.what(), error.cure());
  }
  return "no failure";
}

TEST(CommandTable, NoGroupHasMoreThanADozenCommands) {
  std::map<Subcommand::Group, int> sizes;
  for (const Subcommand& subcommand : subcommands())
    EXPECT_LE(++sizes[subcommand.group], 12) << subcommand.name;
}

TEST(CommandTable, TheOverviewListsEachCommandOnce) {
  const std::string overview = parse_command_line({"--help"}).text_to_show;
  std::set<std::string_view> names;
  for (const Subcommand& subcommand : subcommands()) {
    EXPECT_TRUE(names.insert(subcommand.name).second) << subcommand.name;
    EXPECT_NE(overview.find(format("\n  {} ", subcommand.name)), std::string::npos)
        << subcommand.name;
  }
}

TEST(CommandTable, EveryCommandHasAnExampleThatParses) {
  for (const Subcommand& subcommand : subcommands()) {
    bool shows_itself = false;
    for (const std::string_view line : split(subcommand.example, '\n')) {
      Texts words = shell_words(line);
      ASSERT_EQ(words.at(0), "stockade") << line;
      words.erase(words.begin());
      ASSERT_EQ(parse_failure(words), "no failure") << line;
      shows_itself = shows_itself || parse_command_line(words).subcommand == &subcommand;
      const std::string help =
          parse_command_line({std::string(subcommand.name), "--help"}).text_to_show;
      EXPECT_NE(help.find(line), std::string::npos) << line;
    }
    EXPECT_TRUE(shows_itself) << subcommand.name << " has no example";
  }
}

TEST(CommandParser, OptionsAreKeptInOrderUnderTheirLongFlags) {
  const Invocation parsed = parse_command_line(
      {"-q", "eval", "-j", "2", "h", "--check=a", "--check", "--fresh", "c.csv"});
  EXPECT_TRUE(parsed.quiet);
  EXPECT_FALSE(parsed.json);
  EXPECT_EQ(parsed.value("--jobs"), "2");
  EXPECT_EQ(parsed.values("--check"), (Texts{"a", "--fresh"}));
  EXPECT_FALSE(parsed.has("--fresh"));
  EXPECT_EQ(parsed.operands, (Texts{"h", "c.csv"}));
}

TEST(CommandParser, PolicyFlagsBecomeSettingsOfKeys) {
  const Invocation parsed =
      parse_command_line({"run", "--policy", "a", "--time", "5m", "--policy=b", "--", "true"});
  EXPECT_EQ(parsed.policy.files, (Texts{"a", "b"}));
  ASSERT_EQ(parsed.policy.settings.size(), 1U);
  EXPECT_EQ(parsed.policy.settings[0].key, "limits.time");
  EXPECT_EQ(parsed.policy.settings[0].text, "5m");
}

TEST(CommandParser, WordsAfterTwoDashesAreNeverOptions) {
  const Invocation running = parse_command_line({"run", "--", "ls", "--json", "--"});
  EXPECT_EQ(running.command, (Texts{"ls", "--json", "--"}));
  EXPECT_FALSE(running.json);
  EXPECT_EQ(parse_command_line({"add", "h", "--", "path", "--help"}).operands,
            (Texts{"h", "path", "--help"}));
  EXPECT_FALSE(asks_for_json({"run", "--", "--json"}));
  EXPECT_EQ(find_result_file({"run", "--result=a", "--result", "b", "--", "--result=c"}), "b");
}

TEST(CommandParser, MisuseNamesItsCure) {
  EXPECT_TRUE(parse_failure({"evl"}).ends_with("did you mean \"eval\"?"));
  EXPECT_TRUE(parse_failure({"eval", "--budgte=1", "h", "c"}).ends_with("did you mean --budget?"));
  EXPECT_TRUE(parse_failure({"eval", "h"}).starts_with("an operand is missing"));
  EXPECT_TRUE(parse_failure({"catalog", "x"}).starts_with("\"x\" is not expected here"));
}

TEST(CommandParser, ATildeIsExpandedInPathsButNotInText) {
  Invocation parsed = parse_command_line({"set", "~/h", "key", "~/text", "--patch=~/p"});
  parsed.expand_home({.home = "/home/ann"});
  EXPECT_EQ(parsed.operands, (Texts{"/home/ann/h", "key", "~/text"}));
  EXPECT_EQ(parsed.value("--patch"), "/home/ann/p");
}

}  // namespace
}  // namespace stockade::cli
