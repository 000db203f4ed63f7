#include "gateway/secrets/screen.h"

#include <re2/re2.h>

#include <array>

#include "gateway/refusal.h"

namespace stockade {
namespace {

struct Shape {
  const char* kind;
  const char* pattern;
};

// Each is narrow, since a false alarm stops an agent. A key's heading alone is common in source.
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

const RE2& any_shape() {
  static const RE2 pattern(
      [] {
        std::string all;
        for (const Shape& shape : kShapes)
          all += format("{}(?:{})", all.empty() ? "" : "|", shape.pattern);
        return all;
      }(),
      RE2::Latin1);
  return pattern;
}

Refusal holds(std::string_view kind) {
  return Refusal(format("the request holds {}", kind),
                 "--hide the file that has it; or set screen = false on the provider");
}

}  // namespace

void Screen::check(const Value& document) const {
  if (document.is<std::string>()) {
    check_text(document.text());
  } else if (document.is<Value::Array>()) {
    for (const Value& item : document.items()) check(item);
  } else if (document.is<Object>()) {
    for (const auto& [key, value] : document.members()) {
      check_text(key);
      check(value);
    }
  }
}

void Screen::check_text(std::string_view text) const {
  for (const std::string& secret : known_) {
    if (text.find(secret) != std::string_view::npos) throw holds("one of the task's secrets");
  }
  const re2::StringPiece all(text.data(), text.size());
  re2::StringPiece found;
  for (size_t from = 0; any_shape().Match(all, from, all.size(), RE2::UNANCHORED, &found, 1);
       from = found.end() - all.begin()) {
    // A placeholder, or the key in AWS's manuals.
    if (found.find(mark_) != re2::StringPiece::npos || found.ends_with("EXAMPLE")) continue;
    for (const Shape& shape : kShapes) {
      if (RE2::PartialMatch(found, RE2(shape.pattern, RE2::Latin1)))
        throw holds(format("what looks like {}", shape.kind));
    }
  }
}

}  // namespace stockade
