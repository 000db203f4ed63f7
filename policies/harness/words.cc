#include "policies/harness/words.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stockade::policies {

std::vector<std::string> words_in(const std::string& command) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char c = command[at];
    if (!quote && (c == ' ' || c == '\t')) {
      is_in_word = false;
      continue;
    }
    if (!quote && std::string_view(";&|<>$`()\n").find(c) != std::string_view::npos)
      throw Error(format(
          "there is no shell here, so \"{}\" means nothing: give one command, in plain words",
          printable({&c, 1})));
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (c == quote || (!quote && (c == '\'' || c == '"'))) {
      quote = quote ? '\0' : c;
    } else {
      const bool escapes =
          c == '\\' && at + 1 < command.size() &&
          (!quote || (quote == '"' && (command[at + 1] == '"' || command[at + 1] == '\\')));
      words.back() += escapes ? command[++at] : c;
    }
  }
  if (quote || words.empty()) throw Error("the command is empty, or a quote is not closed");
  return words;
}

void check_command(const std::vector<std::string>& words) {
  if (join(words, "").find('\0') != std::string::npos)
    throw Error("a command cannot hold a NUL", "take it out");
}

}  // namespace stockade::policies
