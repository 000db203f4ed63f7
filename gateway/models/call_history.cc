#include "gateway/models/call_history.h"

#include <algorithm>
#include <span>

namespace stockade::gateway {
namespace {

constexpr size_t kMostCallsKept = 64;
constexpr std::chrono::minutes kShortestCacheLife(4);
constexpr size_t kMostPiecesKept = 4096;

void add_piece(InputBound& bound, const InputSize::Piece& piece) {
  bound.most += piece.most;
  bound.likely_new += piece.likely;
  if (!piece.uncounted.empty()) bound.uncounted = piece.uncounted;
}

}  // namespace

// Only a request that keeps all the earlier messages counts as extending them. Without its last
// messages, a conversation can have more tokens: a provider skips what precedes a compaction.
InputBound CallHistory::bound_of(const InputSize& size) const {
  const Call none{};
  const Call* longest = &none;
  for (const Call& call : calls_) {
    if (call.settings == size.settings && call.messages <= size.messages.size() &&
        call.digest == size.messages[call.messages - 1].digest &&
        call.messages >= longest->messages)
      longest = &call;
  }
  InputBound bound{.repeated = longest->tokens, .most = longest->tokens + size.fetched};
  std::set<uint64_t> unmatched = longest->preamble;
  for (const InputSize::Piece& piece : size.preamble) {
    if (unmatched.erase(piece.digest) == 0) add_piece(bound, piece);
  }
  bound.is_cached = unmatched.empty() && bound.most == bound.repeated + size.fetched &&
                    std::chrono::steady_clock::now() < longest->cached_until;
  for (const InputSize::Piece& piece : std::span(size.messages).subspan(longest->messages))
    add_piece(bound, piece);
  const auto is_uncounted = [](const InputSize::Piece& piece) { return !piece.uncounted.empty(); };
  if (std::ranges::none_of(size.preamble, is_uncounted) &&
      std::ranges::none_of(size.messages, is_uncounted))
    bound.most = std::min(bound.most, size.most);
  return bound;
}

void CallHistory::note_input(const InputSize& size, const policies::Tokens& tokens) {
  if (size.messages.empty() || size.preamble.size() > kMostPiecesKept || tokens.all_input() == 0)
    return;
  Call call{
      size.settings, {}, size.messages.size(), size.messages.back().digest, tokens.all_input()};
  if (tokens.cached_input > tokens.all_input() / 2)
    call.cached_until = std::chrono::steady_clock::now() + kShortestCacheLife;
  for (const InputSize::Piece& piece : size.preamble) call.preamble.insert(piece.digest);
  calls_.push_back(std::move(call));
  if (calls_.size() > kMostCallsKept) calls_.pop_front();
}

}  // namespace stockade::gateway
