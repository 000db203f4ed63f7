#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::lab {

// A piece of a TOML file that parses. toml++ keeps no comments, so an editor must find them itself.
struct Statement {
  enum class Kind : uint8_t { kBlank, kComment, kHeader, kListHeader, kAssignment };

  Kind kind = Kind::kBlank;
  std::string_view text;  // Whole lines. The views below are parts of it.
  std::vector<std::string> key;
  std::string_view value;
  std::vector<std::string_view> items;  // If the value is a list.
};

std::vector<Statement> statements_in(std::string_view text);

// Each string, comment or other character of a text.
std::vector<std::string_view> tokens_in(std::string_view text);

}  // namespace stockade::lab
