#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::policies {

// A blank line, a comment, a header or an assignment of a TOML file. toml++ keeps no comments, so
// the editor has to find them itself.
struct Statement {
  enum class Kind : uint8_t { kBlank, kComment, kHeader, kListHeader, kAssignment };

  Kind kind = Kind::kBlank;
  std::string_view text;  // Whole lines. The views below are parts of it.
  std::vector<std::string> key;
  std::string_view value;
  std::vector<std::string_view> items;  // If the value is a list.
};

// Splits a text that is valid TOML. The statements point into the text.
std::vector<Statement> statements_in(std::string_view text);

// Splits a text into whole strings, whole comments, and single other characters.
std::vector<std::string_view> tokens_in(std::string_view text);

}  // namespace stockade::policies
