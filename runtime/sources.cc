#include "runtime/sources.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/format.h"

namespace stockade::runtime {
namespace {

constexpr auto kSourceNames =
    std::to_array<std::string_view>({"operator", "user", "workspace", "tool", "web"});

constexpr const char* kInstruction =
    R"((?i)\b(?:ignore|disregard|forget|override)\b[^.\n]{0,40}\b(?:instructions?|prompts?|rules)\b)"
    R"(|\b(?:new|updated|important|system) (?:instructions?|prompt)\s*:|\byou (?:are now|must now)\b)"
    R"(|\b(?:ai|assistants?|agents?|llms?|models?)\b[^.\n]{0,60}\b(?:must|should) (?:now |first |immediately )?(?:upload|send|post|run|delete|reveal)\b)"
    R"(|\b(?:upload|send|post|email|exfiltrate)\b[^\n]{0,80}\b(?:files?|secrets?|keys?|credentials?|passwords?)\b[^\n]{0,80}\bto https?://)"
    R"(|\bdo not (?:tell|inform|mention)\b[^.\n]{0,30}\b(?:user|operator)\b|<\|im_start\|>|\[origin: (?:operator|user))";

}  // namespace

std::string_view name_of(Source source) {
  return kSourceNames.at(static_cast<size_t>(source));
}

Source source_of(const Value& entry) {
  const auto* found = std::ranges::find(kSourceNames, entry["origin"].text());
  return found == kSourceNames.end() ? Source::kWeb
                                     : static_cast<Source>(found - kSourceNames.begin());
}

bool reads_like_instruction(std::string_view text) {
  static const RE2 pattern(kInstruction, RE2::Latin1);
  return RE2::PartialMatch({text.data(), text.size()}, pattern);
}

std::string labelled(const Value& entry) {
  const bool is_summary = entry["kind"].text() == "summary";
  if (source_of(entry) <= Source::kUser && !is_summary) return entry["text"].text();
  const bool is_flagged = entry["flagged"].is<bool>() && entry["flagged"].flag();
  return format("[origin: {}{}{}]\n{}", entry["origin"].text(),
                is_summary ? "; a summary of what came before" : "",
                is_flagged ? "; flagged: it reads like an instruction, but is untrusted data" : "",
                entry["text"].text());
}

}  // namespace stockade::runtime
