#include "policies/toml_statements.h"

#include <re2/re2.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/value.h"
#include "policies/syntax.h"

namespace stockade::policies {
namespace {

using Kind = Statement::Kind;
using Tokens = std::span<const std::string_view>;

bool is_filler(std::string_view token) {
  return token[0] == '#' || trim(token).empty();
}

int depth_change(std::string_view token) {
  return token == "[" || token == "{" ? 1 : token == "]" || token == "}" ? -1 : 0;
}

Tokens trimmed(Tokens tokens) {
  while (!tokens.empty() && is_filler(tokens.front())) tokens = tokens.subspan(1);
  while (!tokens.empty() && is_filler(tokens.back())) tokens = tokens.first(tokens.size() - 1);
  return tokens;
}

std::string_view text_of(Tokens tokens) {
  return {tokens.front().begin(), tokens.back().end()};
}

// Splits at the separators that stand outside all brackets. Each piece keeps its separator.
std::vector<Tokens> pieces(Tokens tokens, std::string_view separator) {
  std::vector<Tokens> all;
  int depth = 0;
  for (size_t start = 0, at = 0; at < tokens.size(); ++at) {
    depth += depth_change(tokens[at]);
    if (at + 1 < tokens.size() && (depth > 0 || tokens[at] != separator)) continue;
    all.push_back(tokens.subspan(start, at + 1 - start));
    start = at + 1;
  }
  return all;
}

std::vector<std::string> key_in(Tokens tokens) {
  std::vector<std::string> key;
  const Value nest = parse_definition(format("{} = 0", text_of(tokens)), "a key");
  for (const Value* level = &nest; level->is<Object>(); level = &level->members()[0].value)
    key.push_back(level->members()[0].key);
  return key;
}

Statement statement_in(Tokens line) {
  Statement made{.text = text_of(line)};
  const Tokens tokens = trimmed(line);
  if (tokens.empty()) {
    made.kind = trim(made.text).empty() ? Kind::kBlank : Kind::kComment;
  } else if (tokens[0] == "[") {
    const size_t brackets = tokens[1] == "[" ? 2 : 1;
    made.kind = brackets == 2 ? Kind::kListHeader : Kind::kHeader;
    made.key = key_in(tokens.subspan(brackets, tokens.size() - (2 * brackets)));
  } else {
    const size_t equals = std::ranges::find(tokens, "=") - tokens.begin();
    const Tokens value = trimmed(tokens.subspan(equals + 1));
    made = {Kind::kAssignment, made.text, key_in(tokens.first(equals)), text_of(value)};
    if (value[0] != "[") return made;
    for (const Tokens piece : pieces(value.subspan(1, value.size() - 2), ",")) {
      const Tokens item = trimmed(piece.first(piece.size() - (piece.back() == "," ? 1 : 0)));
      if (!item.empty()) made.items.push_back(text_of(item));
    }
  }
  return made;
}

}  // namespace

std::vector<std::string_view> tokens_in(std::string_view text) {
  static const RE2 token(
      R"re((?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*|.)re");
  std::vector<std::string_view> tokens;
  for (re2::StringPiece rest(text.data(), text.size()); !rest.empty();) {
    const char* start = rest.data();
    if (!RE2::Consume(&rest, token)) throw Error("the file is not UTF-8", "save it as UTF-8");
    tokens.emplace_back(start, rest.data());
  }
  return tokens;
}

std::vector<Statement> statements_in(std::string_view text) {
  const std::vector<std::string_view> tokens = tokens_in(text);
  std::vector<Statement> statements;
  for (const Tokens line : pieces(tokens, "\n")) statements.push_back(statement_in(line));
  return statements;
}

}  // namespace stockade::policies
