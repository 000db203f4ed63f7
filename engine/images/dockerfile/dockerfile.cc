#include "engine/images/dockerfile/dockerfile.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

struct Keyword {
  std::string_view name;
  std::string_view flags;
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"add", "chown chmod link exclude checksum keep-git-dir unpack"},
    {"arg", ""},
    {"cmd", ""},
    {"copy", "from chown chmod link parents exclude"},
    {"entrypoint", ""},
    {"env", ""},
    {"expose", ""},
    {"from", "platform"},
    {"healthcheck", "interval timeout start-period start-interval retries"},
    {"label", ""},
    {"maintainer", ""},
    {"onbuild", ""},
    {"run", "mount network security device"},
    {"shell", ""},
    {"stopsignal", ""},
    {"user", ""},
    {"volume", ""},
    {"workdir", ""},
});

constexpr std::string_view kBlanks = " \t\r";

// Returns the length of the word at the start of `text`.
size_t word_length(std::string_view text, char escape) {
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == escape && quote != '\'') {
      ++at;
    } else if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (kBlanks.find(c) != std::string_view::npos) {
      return at;
    }
  }
  return text.size();
}

std::string without_quotes(std::string_view word) {
  std::string plain;
  char quote = 0;
  for (const char c : word) {
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      plain += c;
    }
  }
  return plain;
}

// What is not valid JSON is a shell's command, such as `[ -f x ] && y`.
std::optional<std::vector<std::string>> as_json_list(const std::string& text) try {
  if (!text.starts_with('[')) return std::nullopt;
  return parse_json(text, "a list").texts();
} catch (const Error&) {
  return std::nullopt;
}

class DockerfileReader {
 public:
  DockerfileReader(std::string_view text, const std::string& name) : file_{.name = name} {
    for (const auto line : text | std::views::split('\n'))
      lines_.emplace_back(line.begin(), line.end());
  }

  Dockerfile run() && {
    try {
      while (next_ < lines_.size() && take_directive()) ++next_;
      while (skip_comments()) {
        first_ = next_;
        if (file_.instructions.size() == Dockerfile::kMostInstructions)
          throw Error(format("there are more than {} instructions", Dockerfile::kMostInstructions),
                      "use fewer");
        file_.instructions.push_back(take_instruction());
      }
    } catch (const Error& error) {
      throw error.at(format("{}:{}", file_.name, first_ + 1));
    }
    return std::move(file_);
  }

 private:
  bool take_directive() {
    first_ = next_;
    const std::string_view line = trim(lines_[next_]);
    const size_t equals = line.find('=');
    if (!line.starts_with('#') || equals == std::string_view::npos) return false;
    const std::string name = lower_case(trim(line.substr(1, equals - 1)));
    const std::string_view value = trim(line.substr(equals + 1));
    if (name == "escape" && value != "\\" && value != "`")
      throw Error(format("the escape character cannot be {}", value), "write \\ or `");
    if (name == "escape") file_.escape = value[0];
    if (name == "syntax" && value.find("docker/dockerfile") == std::string_view::npos)
      throw Error(format("Stockade does not support the syntax {}", value),
                  "write a plain Dockerfile");
    return is_among(name, "escape syntax check");
  }

  // Returns false at the end of the file.
  bool skip_comments() {
    while (next_ < lines_.size() &&
           (trim(lines_[next_]).empty() || trim(lines_[next_]).starts_with('#')))
      ++next_;
    return next_ < lines_.size();
  }

  std::string take_joined_lines() {
    std::string text;
    do {
      const std::string_view line = lines_[next_++];
      const size_t last = line.find_last_not_of(kBlanks);
      const bool goes_on = last != std::string_view::npos && line[last] == file_.escape &&
                           (last == 0 || line[last - 1] != file_.escape);
      text += goes_on ? line.substr(0, last) : line;
      if (!goes_on) break;
    } while (skip_comments());
    return std::string(trim(text));
  }

  Instruction take_instruction() {
    Instruction made{.line = static_cast<int>(first_ + 1), .text = take_joined_lines()};
    std::string_view rest = made.text;
    const auto take_word = [&] {
      const std::string_view word = rest.substr(0, word_length(rest, file_.escape));
      rest = trim(rest.substr(word.size()));
      return word;
    };
    const std::string_view written = take_word();
    made.keyword = lower_case(written);
    const auto* keyword = std::ranges::find(kKeywords, made.keyword, &Keyword::name);
    if (keyword == kKeywords.end()) {
      throw Error(format("there is no instruction {}", printable(written.substr(0, 80))),
                  format("correct it, or end the line before with {}", file_.escape));
    }
    while (rest.starts_with("--")) {
      const std::string flag = without_quotes(take_word().substr(2));
      if (flag.empty()) break;
      const std::string name = flag.substr(0, flag.find('='));
      if (name.empty() || !is_among(name, keyword->flags))
        throw Error(format("{} has no flag --{}", written, name), "take it out");
      made.flags.push_back(flag);
    }
    made.rest = rest;
    if (rest.empty() && !is_among(made.keyword, "cmd entrypoint"))
      throw Error(format("{} needs an argument", written), "give one, or take the line out");
    made.list = as_json_list(made.rest);
    if (!made.list && is_among(made.keyword, "run copy add onbuild")) take_heredocs(made);
    return made;
  }

  void take_heredocs(Instruction& made) {
    for (std::string_view rest = made.rest; !rest.empty();) {
      size_t length = word_length(rest, '\\');
      const size_t arrows = std::min(rest.find_first_not_of("0123456789"), rest.size());
      if (rest.substr(arrows).starts_with("<<")) {
        const bool strips = rest.substr(arrows + 2).starts_with('-');
        const size_t after = arrows + (strips ? 3 : 2);
        const size_t start = std::min(rest.find_first_not_of(kBlanks, after), rest.size());
        const std::string_view word = rest.substr(start, word_length(rest.substr(start), '\\'));
        Instruction::Heredoc heredoc{std::string(rest.substr(0, start + word.size())),
                                     without_quotes(word), "",
                                     word.find_first_of("\"'") == std::string_view::npos};
        if (!heredoc.name.empty() && word.find('<') == std::string_view::npos) {
          // With a space it may be a shift, as in $((1 << 4)).
          if (take_text(heredoc, strips)) {
            length = heredoc.marker.size();
            made.heredocs.push_back(std::move(heredoc));
          } else if (start == after) {
            throw Error(format("the here-document {} has no end", heredoc.name),
                        "end it with a line of its name alone, with no space");
          }
        }
      }
      rest = trim(rest.substr(std::min(length, rest.size())));
    }
  }

  bool take_text(Instruction::Heredoc& heredoc, bool strips) {
    for (size_t at = next_; at < lines_.size(); ++at) {
      constexpr size_t kMostSearched = 10'000'000;
      if (++searched_ > kMostSearched)
        throw Error("there are too many here-documents with no end", "end them");
      std::string_view line = lines_[at];
      if (strips) line.remove_prefix(std::min(line.size(), line.find_first_not_of('\t')));
      if (line == heredoc.name) {
        next_ = at + 1;
        return true;
      }
      heredoc.text.append(line) += '\n';
    }
    return false;
  }

  Dockerfile file_;
  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  size_t first_ = 0;  // The line at which the present instruction begins.
  size_t searched_ = 0;
};

}  // namespace

std::string Instruction::with_heredocs(const std::string& first_line) const {
  std::string whole = first_line;
  for (const Heredoc& heredoc : heredocs) whole += format("\n{}{}", heredoc.text, heredoc.name);
  return whole;
}

Dockerfile Dockerfile::parse(std::string_view text, const std::string& name) {
  return DockerfileReader(text, name).run();
}

std::vector<std::string> raw_words(std::string_view text, char escape) {
  std::vector<std::string> words;
  for (;;) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
    if (text.empty()) return words;
    text.remove_prefix(words.emplace_back(text.substr(0, word_length(text, escape))).size());
  }
}

}  // namespace stockade::engine
