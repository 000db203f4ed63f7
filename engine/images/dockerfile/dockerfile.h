#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// One instruction of a Dockerfile, with its lines joined. No variable has been expanded.
struct Instruction {
  struct Heredoc {
    std::string marker;  // As it is written in `rest`, such as <<-"END".
    std::string name;
    std::string text;  // Less its leading tabs, if the marker asks for that.
    bool expands;      // The name has no quotes.
  };

  std::string keyword;  // In lower case.
  int line = 0;
  std::string text;                // The whole of it, without its here-documents.
  std::vector<std::string> flags;  // NAME or NAME=VALUE, without the dashes and quotes.
  std::string rest;                // What follows the flags.
  std::optional<std::vector<std::string>> list;  // `rest`, if that is a JSON list of strings.
  std::vector<Heredoc> heredocs;

  std::string with_heredocs(const std::string& first_line) const;  // As a shell would take them.
};

// The instructions of a Dockerfile. Every keyword and flag in it is a known one.
struct Dockerfile {
  static constexpr size_t kMostInstructions = 10'000;

  std::string name;  // For errors, which begin with "NAME:LINE".
  char escape = '\\';
  std::vector<Instruction> instructions;

  static Dockerfile parse(std::string_view text, const std::string& name);  // Of clean_text().
};

// Splits at white space that is not in quotes or escaped. The quotes and escapes stay.
std::vector<std::string> raw_words(std::string_view text, char escape);

}  // namespace stockade::engine
