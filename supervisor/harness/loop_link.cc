#include "supervisor/harness/loop_link.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/json.h"
#include "protocol/harness.h"

namespace stockade::supervisor {
namespace {

constexpr off_t kLongestConversation = 512 << 20;
constexpr size_t kMostUnread = 1000;
constexpr size_t kLongestReason = 2000;

Fd reopened(const Fd& file) {
  return open_at(AT_FDCWD, proc_path(file.get()), O_RDONLY);
}

}  // namespace

LoopLink::LoopLink(EventLoop& loop, TaskState& state, Questions& questions, int layers, Fd replay,
                   Fail fail)
    : state_(state),
      questions_(questions),
      fail_(std::move(fail)),
      conversation_(open_at(layers, store::kConversationFile, O_RDWR | O_APPEND | O_CREAT, 0600)),
      replay_(std::move(replay)),
      run_(hex(random_bytes(8))) {
  const std::string torn = for_each_line(conversation_.get(), [](const std::string&) {});
  check(ftruncate(conversation_.get(),
                  status_of(conversation_.get()).st_size - static_cast<off_t>(torn.size())),
        "cut off a torn line");
  auto [ours, theirs] = make_socket_pair();
  set_nonblocking(ours.get());
  task_end_ = std::move(theirs);
  channel_ = std::make_unique<Channel>(std::move(ours));
  watch_ = std::make_unique<Watch>(loop, channel_->fd());
  watch_->when_readable([this] { receive(); });
}

bool LoopLink::post(const char* origin, const std::string& text) {
  if (output_) return false;
  if (inbox_.size() == kMostUnread)
    throw Error(format("{} messages are unread", kMostUnread), "wait for the model's next turn");
  const Value entry =
      Object{{"kind", "inbox"}, {"id", hex(random_bytes(8))}, {"origin", origin}, {"text", text}};
  record(entry);
  inbox_.push_back(entry);
  if (std::exchange(is_waiting_, false)) protocol::send(*channel_, protocol::to_loop::Wake{});
  return true;
}

void LoopLink::record(const Value& entry) {
  if (status_of(conversation_.get()).st_size > kLongestConversation)
    throw Error("the conversation is longer than 512MiB", "start a new task");
  state_.note("agent", {{"entry", entry}});
  write_all(conversation_.get(), to_json(entry) + "\n");
}

void LoopLink::receive() {
  try {
    if (std::optional<Message> message = channel_->receive()) answer(*message);
    watch_->when_readable([this] { receive(); });
  } catch (const Error& error) {
    fail_(store::Status::kError, error.at("the agent loop"), {});
  }
}

void LoopLink::answer(Message& message) {
  namespace from_loop = protocol::from_loop;
  namespace to_loop = protocol::to_loop;
  const auto reply = [this](const auto& answer) { protocol::send(*channel_, answer); };
  const auto cut = [](const std::string& text) { return text.substr(0, kLongestReason); };
  const bool is_known = protocol::dispatch(
      message,
      [&](from_loop::Begin) {
        inbox_.clear();  // The loop is about to read them all from the conversation.
        reply(to_loop::Begun{run_, state_.result().id, reopened(conversation_),
                             replay_ ? reopened(replay_) : Fd()});
      },
      [&](const from_loop::Record& recorded) {
        record(recorded.entry.members());
        reply(to_loop::Done{});
      },
      [&](from_loop::ReadInbox) {
        if (inbox_.empty()) return reply(to_loop::InboxEntry{});
        reply(to_loop::InboxEntry{inbox_.front()});
        inbox_.pop_front();
      },
      [&](const from_loop::Ask& ask) {
        questions_.add("tool", cut(ask.target),
                       [reply](bool granted, bool, const std::string& reason) {
                         reply(to_loop::Answer{granted, reason});
                       });
      },
      [&](const from_loop::Wait& wait) {
        is_waiting_ = inbox_.empty() && !wait.reason.empty();
        questions_.set_waiting_reason(is_waiting_ ? cut(wait.reason) : "");
        reply(to_loop::Waiting{!inbox_.empty()});
      },
      [&](const from_loop::Finish& finish) {
        if (inbox_.empty()) output_ = finish.output.substr(0, protocol::kLongestHarnessText);
        reply(to_loop::Finished{inbox_.empty()});
      },
      [&](const from_loop::GiveUp& give_up) {
        const Error error(cut(give_up.reason), cut(give_up.cure));
        if (give_up.is_out_of_turns) return fail_(store::Status::kLimit, error, "turns");
        fail_(store::Status::kError, error, {});
      });
  if (!is_known) throw Error(format("it may not say \"{}\"", message.type));
}

}  // namespace stockade::supervisor
