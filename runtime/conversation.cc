#include "runtime/conversation.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "protocol/harness.h"

namespace stockade::runtime {

void for_each_entry(int file, const std::function<void(const Value&)>& take) {
  for_each_line(file, [&](const std::string& line) { take(parse_json(line, "the conversation")); });
}

// Three bytes to a token errs on the safe side for code and for English.
uint64_t tokens_in(const Value& entry) {
  uint64_t bytes = entry["text"].text().size() + 32;
  for (const Value& call : entry["calls"].is_null() ? Value::Array() : entry["calls"].items())
    bytes += call["arguments"].text().size() + 32;
  return bytes / 3;
}

void Conversation::load(int file) {
  for_each_entry(file, [this](const Value& entry) { apply(entry); });
}

void Conversation::add(Object entry) {
  supervisor_.call(protocol::from_loop::Record{entry});
  apply(std::move(entry));
}

void Conversation::say(Source source, const std::string& text, const Value& inbox_id) {
  add({{"kind", "said"},
       {"origin", name_of(source)},
       {"text", as_utf8(text)},
       {"inbox", inbox_id},
       {"flagged", source > Source::kUser && reads_like_instruction(text)}});
}

void Conversation::apply(const Value& entry) {
  const std::string& kind = entry["kind"].text();
  if (kind == "summary") return apply_summary(entry);
  if (is_among(kind, "said reply result")) {
    context_.push_back(entry);
    tokens_ += tokens_in(entry);
  }
  if (kind == "start") {
    lineage_ = entry["lineage"].text();
    if (run_ != entry["run"].text()) turns_ = 0;
    run_ = entry["run"].text();
    jobs_.clear();
  } else if (kind == "inbox") {
    unread_.push_back(entry);
  } else if (kind == "said" && !entry["inbox"].is_null()) {
    std::erase_if(unread_, [&](const Value& message) {
      return message["id"].text() == entry["inbox"].text();
    });
  } else if (kind == "reply") {
    ++replies_;
    ++turns_;
    tokens_ = std::max(tokens_, entry["context_tokens"].as<uint64_t>());
    for (const Value& call : entry["calls"].items()) call_ids_.insert(call["id"].text());
  } else if (kind == "call") {
    begun_[entry["id"].text()] = entry["signature"].text();
  } else if (kind == "result") {
    apply_result(entry);
  } else if (kind == "rejected") {
    rejected_.insert(entry["setting"].text());
  }
}

void Conversation::apply_result(const Value& entry) {
  if (const auto call = begun_.extract(entry["id"].text());
      call && entry["outcome"].text() == "done")
    ++done_[call.mapped()];
  for (const auto& [path, version] : entry["versions"].members()) versions_[path] = version.text();
  for (const std::string& job : entry["jobs"].texts()) jobs_.push_back(job);
  jobs_ever_ += entry["jobs"].items().size();
}

// The first entry is the input, which stays.
void Conversation::apply_summary(const Value& entry) {
  context_.erase(context_.begin() + 1,
                 context_.end() - std::min(entry["keeps"].as<size_t>(), context_.size() - 1));
  context_.insert(context_.begin() + 1, entry);
  tokens_ = 0;
  for (const Value& kept : context_) tokens_ += tokens_in(kept);
}

Source Conversation::lowest_trust() const {
  Source lowest = Source::kOperator;
  for (auto entry = context_.rbegin(); entry != context_.rend(); ++entry) {
    lowest = std::max(lowest, source_of(*entry));
    // A reply's origin is the lowest of all that came before it.
    if ((*entry)["kind"].text() == "reply") break;
  }
  return lowest;
}

std::vector<Value> Conversation::unanswered() const {
  const auto reply = std::find_if(context_.rbegin(), context_.rend(), [](const Value& entry) {
    return entry["kind"].text() != "result";
  });
  if (reply == context_.rend() || (*reply)["kind"].text() != "reply") return {};
  const Value::Array& calls = (*reply)["calls"].items();
  return {calls.begin() + std::min<ptrdiff_t>(reply - context_.rbegin(), std::ssize(calls)),
          calls.end()};
}

uint64_t Conversation::times_done(const std::string& signature) const {
  const auto found = done_.find(signature);
  return found == done_.end() ? 0 : found->second;
}

std::string Conversation::version_of(const std::string& path) const {
  const auto found = versions_.find(path);
  return found == versions_.end() ? "" : found->second;
}

}  // namespace stockade::runtime
