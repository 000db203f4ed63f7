#include "policies/secret_shapes.h"

#include <re2/re2.h>

#include <array>

#include "base/format.h"

namespace stockade::policies {
namespace {

struct Shape {
  const char* kind;
  const char* pattern;
};

// Each pattern is narrow, since a false alarm stops an agent. A private key needs some of its body,
// because the heading alone is common in source code.
constexpr auto kShapes = std::to_array<Shape>({
    {"a private key",
     R"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr]|\d+[\t:|])*[A-Za-z0-9+/]{16})"},
    {"an AWS access key", R"(\b(?:AKIA|ASIA)[0-9A-Z]{16}\b)"},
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

std::optional<std::string_view> secret_in(std::string_view text, std::string_view mark) {
  static const RE2 any(secret_pattern(), RE2::Latin1);
  const re2::StringPiece all(text.data(), text.size());
  re2::StringPiece found;
  for (size_t from = 0; any.Match(all, from, all.size(), RE2::UNANCHORED, &found, 1);
       from = found.end() - all.begin()) {
    const std::string_view candidate(found.data(), found.size());
    // The keys in AWS's manuals end in EXAMPLE.
    if ((!mark.empty() && candidate.find(mark) != std::string_view::npos) ||
        candidate.ends_with("EXAMPLE"))
      continue;
    for (const Shape& shape : kShapes) {
      if (RE2::PartialMatch(found, RE2(shape.pattern, RE2::Latin1))) return shape.kind;
    }
  }
  return std::nullopt;
}

}  // namespace stockade::policies
