#include "base/os/public_config.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace stockade {
namespace {

constexpr auto kCredentialWords = std::to_array<std::string_view>(
    {"auth", "authorization", "bearer", "cookie", "credential", "key", "pass", "passphrase",
     "passwd", "password", "proxy", "pw", "pwd", "secret", "token"});

// "authToken" and "secrets" count, and "author" and "tokenizer" do not.
bool has_credential_word(std::string_view text) {
  const std::string lower = lower_case(text);
  return std::ranges::any_of(kCredentialWords, [&](std::string_view word) {
    for (size_t at = lower.find(word); at != std::string::npos; at = lower.find(word, at + 1)) {
      size_t end = at + word.size();
      if (end < text.size() && text[end] == 's') ++end;
      if (end == text.size() || !std::islower(static_cast<unsigned char>(text[end]))) return true;
    }
    return false;
  });
}

bool has_user_in_url(std::string_view text) {
  for (size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://", at + 1)) {
    const size_t end = text.find_first_of("@ \t\n", at);
    if (end != std::string_view::npos && text[end] == '@') return true;
  }
  return false;
}

bool may_hold_credential(std::string_view text) {
  return has_credential_word(text) || has_random_word(text) || has_user_in_url(text);
}

struct Piece {
  size_t size;
  bool is_comment;
};

Piece next_xml_piece(std::string_view text) {
  if (!text.starts_with("<!--")) return {std::min(text.find("<!--"), text.size()), false};
  const size_t end = text.find("-->");
  if (end == std::string_view::npos) return {text.size(), false};
  return {end + 3, true};
}

// A Vim comment begins with a quote. The space after the quote tells it from a member of JSON.
Piece next_line(std::string_view text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  const std::string_view start = trim(line);
  return {line.size(), start.starts_with('#') || start.starts_with(';') ||
                           start.starts_with("//") || start.starts_with("\" ")};
}

}  // namespace

bool has_random_word(std::string_view text) {
  constexpr size_t kShortestToken = 16;
  size_t letters = 0;
  size_t digits = 0;
  for (const unsigned char c : text) {
    if (std::isalpha(c)) {
      ++letters;
    } else if (std::isdigit(c)) {
      ++digits;
    } else {
      letters = digits = 0;
    }
    if (letters > 0 && digits > 0 && letters + digits >= kShortestToken) return true;
  }
  return false;
}

bool is_credential_store(std::string_view name) {
  if (name.starts_with('.')) name.remove_prefix(1);
  return name.starts_with("env.") ||
         is_among(name,
                  "apt auth.conf auth.conf.d condarc default env environment gemrc git-credentials "
                  "gradle.properties netrc npmrc pip.conf profile profile.d pypirc "
                  "settings-security.xml settings.xml ssh uv.toml yarnrc yarnrc.yml");
}

std::optional<std::string> public_text(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (!may_hold_credential(text)) return std::string(text);
  const bool is_xml = trim(text).starts_with('<');
  std::string kept;
  while (!text.empty()) {
    const Piece piece = is_xml ? next_xml_piece(text) : next_line(text);
    const std::string_view part = text.substr(0, piece.size);
    text.remove_prefix(piece.size);
    if (!may_hold_credential(part)) {
      kept += part;
    } else if (!piece.is_comment) {
      return std::nullopt;  // A value may go on over several lines, so no part of the file is safe.
    }
  }
  return kept;
}

}  // namespace stockade
