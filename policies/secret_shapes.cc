#include "policies/secret_shapes.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/format.h"

namespace stockade::policies {
namespace {

struct Shape {
  const char* kind;
  const char* pattern;
};

// Each pattern is narrow, since a false alarm hides text from an agent. A private key needs some of
// its body, because the heading alone is common in source code.
constexpr auto kShapes = std::to_array<Shape>({
    {"a private key",
     R"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr]|\d+[\t:|])*[A-Za-z0-9+/]{16})"},
    // In quotes, in a comment or in grep's output, each line has something before it.
    {"a private key",
     R"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----[^\n]{0,8}\n[^\n]*[A-Za-z0-9+/]{60})"},
    {"a private key",
     R"((?:[A-Za-z0-9+/]{60,}\r?\n)+[A-Za-z0-9+/=]*\s*-----END [A-Z ]*PRIVATE KEY-----)"},
    {"an AWS access key", R"(\b(?:AKIA|ASIA)[0-9A-Z]{16}\b)"},
    {"an AWS secret key", R"((?i:secret_?access_?key)["' :=\\]{1,8}[A-Za-z0-9/+]{40})"},
    {"a GitHub token", R"(\b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}))"},
    {"a GitLab token", R"(\bglpat-[\w-]{20,})"},
    {"a model provider's key",
     R"(\bsk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|[A-Za-z0-9]{40,}))"},
    {"a Slack token", R"(\bxox[abprs]-\d{6,}-[\w-]{10,})"},
    {"a Google API key", R"(\bAIza[\w-]{35}\b)"},
    {"a Stripe key", R"(\b[rs]k_live_[A-Za-z0-9]{20,})"},
    {"a package registry's token",
     R"(\b(?:npm_[A-Za-z0-9]{36}\b|pypi-AgE[\w-]{50,}|hf_[A-Za-z]{34}\b))"},
});

// Returns how much of `rest`, which follows the start of a private key, belongs to the key.
size_t rest_of_private_key(std::string_view rest) {
  constexpr size_t kLongestKey = 32 << 10;
  static const RE2 whole(R"((?s).*?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)", RE2::Latin1);
  // Without its last line: runs of base64, with what an editor or a diff puts between lines.
  static const RE2 cut(
      R"([A-Za-z0-9+/=]*(?:(?:\\+[nr]|[^A-Za-z]){1,24}[A-Za-z0-9+/=]{16,}|[^\n]{0,8}\n[^\n]*[A-Za-z0-9+/=]{60})*)",
      RE2::Latin1);
  rest = rest.substr(0, std::min(rest.find("-----BEGIN"), kLongestKey));
  const re2::StringPiece all(rest.data(), rest.size());
  re2::StringPiece found;
  if (!whole.Match(all, 0, all.size(), RE2::ANCHOR_START, &found, 1))
    cut.Match(all, 0, all.size(), RE2::ANCHOR_START, &found, 1);
  return found.size();
}

}  // namespace

const std::string& secret_pattern() {
  static const std::string pattern = [] {
    std::string all;
    for (const Shape& shape : kShapes)
      all += format("{}(?:{})", all.empty() ? "" : "|", shape.pattern);
    return all;
  }();
  return pattern;
}

std::optional<FoundSecret> secret_in(std::string_view text, std::string_view mark) {
  static const RE2 any(secret_pattern(), RE2::Latin1);
  if (!RE2::PartialMatch({text.data(), text.size()}, any)) return std::nullopt;
  static const std::deque<RE2> each = [] {
    std::deque<RE2> compiled;
    for (const Shape& shape : kShapes) compiled.emplace_back(shape.pattern, RE2::Latin1);
    return compiled;
  }();
  const re2::StringPiece all(text.data(), text.size());
  re2::StringPiece found;
  for (size_t from = 0; any.Match(all, from, all.size(), RE2::UNANCHORED, &found, 1);
       from = found.end() - all.begin()) {
    const std::string_view candidate(found.data(), found.size());
    // The keys in AWS's manuals end in EXAMPLE.
    if ((!mark.empty() && candidate.find(mark) != std::string_view::npos) ||
        candidate.ends_with("EXAMPLE") || candidate.ends_with("EXAMPLEKEY"))
      continue;
    const size_t start = found.begin() - all.begin();
    const size_t more =
        candidate.starts_with("-----") ? rest_of_private_key(text.substr(start + found.size())) : 0;
    for (size_t index = 0; index < kShapes.size(); ++index) {
      if (RE2::PartialMatch(found, each[index]))
        return FoundSecret{kShapes.at(index).kind, text.substr(start, found.size() + more)};
    }
  }
  return std::nullopt;
}

}  // namespace stockade::policies
