#include "runtime/replay.h"

#include <algorithm>
#include <utility>

#include "runtime/conversation.h"

namespace stockade::runtime {

Replay::Replay(int file) {
  for_each_entry(file, [this](const Value& entry) {
    if (entry["kind"].text() == "reply") replies_.push_back(entry);
    if (entry["kind"].text() == "said" && entry["origin"].text() == "user")
      messages_[replies_.size()].push_back(entry["text"].text());
    if (entry["kind"].text() == "result") results_[entry["id"].text()] = entry;
  });
}

const Value& Replay::reply(uint64_t number) const {
  if (number >= replies_.size())
    throw Difference(
        format("the record ends after {} replies, and this run needs another", number));
  return replies_[number];
}

std::vector<std::string> Replay::take_messages(uint64_t replies) {
  return std::exchange(messages_[replies], {});
}

const Value& Replay::result_of(const std::string& call) const {
  if (!results_.contains(call))
    throw Difference(format("the record has no result of the call {}", call));
  return results_.at(call);
}

void Replay::compare(const Value& result) const {
  const std::string& then = result_of(result["id"].text())["text"].text();
  const std::string& now = result["text"].text();
  if (then == now) return;
  const size_t at = std::ranges::mismatch(then, now).in1 - then.begin();
  const size_t start = at == 0 ? 0 : then.rfind('\n', at - 1) + 1;
  const auto line_of = [&](const std::string& text) {
    return text.substr(start, std::min<size_t>(300, text.find('\n', start) - start));
  };
  throw Difference(
      format(R"(the call {} of {}, line {}: it was "{}", and is now "{}")", result["id"].text(),
             result["tool"].text(),
             std::count(then.begin(), then.begin() + static_cast<ptrdiff_t>(start), '\n') + 1,
             line_of(then), line_of(now)));
}

}  // namespace stockade::runtime
