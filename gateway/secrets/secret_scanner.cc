#include "gateway/secrets/secret_scanner.h"

#include "base/json_fields.h"
#include "base/text.h"
#include "gateway/refusal.h"
#include "policies/secret_shapes.h"

namespace stockade::gateway {
namespace {

constexpr size_t kMostHashesKept = 100'000;

std::optional<policies::FoundSecret> own_secret_in(std::string_view text, std::string_view secret) {
  const size_t start = text.find(secret);
  if (start == std::string_view::npos) return std::nullopt;
  return policies::FoundSecret{"one of the task's secrets", text.substr(start, secret.size())};
}

// Returns whether a provider would refuse the request if this member of `table` were changed.
bool is_opaque(const Value& table, const std::string& type, const Value::Member& member) {
  const auto& [key, value] = member;
  if (!value.is<std::string>()) return false;
  if (key.starts_with("encrypted_") ||
      is_among(key, "signature thought_signature thoughtSignature file_data"))
    return true;
  if (key == "data")
    return is_among(type, "base64 redacted_thinking reasoning.encrypted") || table.find("format");
  if (is_among(key, "url image_url")) return value.text().starts_with("data:");
  return is_among(type, "thinking compaction reasoning.text") &&
         !text_in(table, "signature").empty();
}

}  // namespace

void SecretScanner::check(std::string_view text) const {
  std::optional<policies::FoundSecret> found = policies::secret_in(text, mark_);
  for (const std::string& secret : known_) {
    if (!found) found = own_secret_in(text, secret);
  }
  if (found)
    throw Refusal(format("the request's URL or headers hold {}", found->kind),
                  "leave it out, or set screen = false on the provider");
}

std::optional<std::string> SecretScanner::masked_text(std::string_view text,
                                                      const OnMasked& on_masked) {
  const std::hash<std::string_view> hash;
  const size_t whole = hash(text);
  if (clean_.contains(whole)) return std::nullopt;
  std::optional<std::string> made;
  const auto mask_each = [&](const auto& find_first) {
    std::string_view rest = made ? std::string_view(*made) : text;
    std::string next;
    while (const std::optional<policies::FoundSecret> found = find_first(rest)) {
      const size_t start = found->text.data() - rest.data();
      next += format("{}[{}, masked by Stockade]", rest.substr(0, start), found->kind);
      if (reported_.size() < kMostHashesKept && reported_.insert(hash(found->text)).second)
        on_masked(found->kind);
      rest.remove_prefix(start + found->text.size());
    }
    if (!next.empty()) made = next.append(rest);
  };
  for (const std::string& secret : known_)
    mask_each([&](std::string_view rest) { return own_secret_in(rest, secret); });
  mask_each([&](std::string_view rest) { return policies::secret_in(rest, mark_); });
  if (clean_.size() >= kMostHashesKept) clean_.clear();
  if (!made) clean_.insert(whole);
  return made;
}

std::optional<Value> SecretScanner::masked_part(const Value& part, bool has_users_keys,
                                                const OnMasked& on_masked) {
  if (part.is<std::string>()) {
    std::optional<std::string> text = masked_text(part.text(), on_masked);
    return text ? std::optional<Value>(std::in_place, std::move(*text)) : std::nullopt;
  }
  if (part.is<Value::Array>()) {
    Value::Array items;
    for (size_t index = 0; index < part.items().size(); ++index) {
      std::optional<Value> item = masked_part(part.items()[index], has_users_keys, on_masked);
      if (item && items.empty()) items = part.items();
      if (item) items[index] = std::move(*item);
    }
    if (!items.empty()) return Value(std::move(items));
  } else if (part.is<Object>()) {
    const std::string type = text_in(part, "type");
    Object members;
    for (size_t index = 0; index < part.members().size(); ++index) {
      const Value::Member& member = part.members()[index];
      if (!has_users_keys && is_opaque(part, type, member)) continue;
      std::optional<std::string> key = masked_text(member.key, on_masked);
      std::optional<Value> value = masked_part(
          member.value,
          has_users_keys || is_among(member.key, "tools metadata") || type == "tool_use",
          on_masked);
      if ((key || value) && members.empty()) members = part.members();
      if (key) members[index].key = format("{} {}", *key, index);  // No two keys may be the same.
      if (value) members[index].value = std::move(*value);
    }
    if (!members.empty()) return Value(std::move(members));
  }
  return std::nullopt;
}

}  // namespace stockade::gateway
