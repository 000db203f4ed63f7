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
  if (std::exchange(is_parked_, false)) channel_->send(protocol::to_loop::kWake);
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
    if (const std::optional<Message> message = channel_->receive()) answer(*message);
    watch_->when_readable([this] { receive(); });
  } catch (const Error& error) {
    fail_(store::Status::kError, error.at("the agent loop"), {});
  }
}

void LoopLink::answer(const Message& message) {
  const Value& body = message.body;
  const auto text = [&](const char* key) { return body[key].text().substr(0, kLongestReason); };
  Object reply;
  std::vector<Fd> fds;
  if (message.type == protocol::from_loop::kBegin) {
    inbox_.clear();  // It is about to read them all.
    reply = {{"run", run_}, {"task", state_.result().id}};
    fds.push_back(reopened(conversation_));
    if (replay_) fds.push_back(reopened(replay_));
  } else if (message.type == protocol::from_loop::kRecord) {
    record(body["entry"].members());
  } else if (message.type == protocol::from_loop::kInbox) {
    if (!inbox_.empty()) reply = {{"entry", inbox_.front()}};
    if (!inbox_.empty()) inbox_.pop_front();
  } else if (message.type == protocol::from_loop::kAsk) {
    return questions_.add(
        "tool", text("target"), [this](bool granted, bool, const std::string& reason) {
          channel_->send(protocol::to_loop::kDone, {{"granted", granted}, {"reason", reason}});
        });
  } else if (message.type == protocol::from_loop::kPark) {
    is_parked_ = inbox_.empty() && !text("reason").empty();
    questions_.park(is_parked_ ? text("reason") : "");
    reply = {{"has_message", !inbox_.empty()}};
  } else if (message.type == protocol::from_loop::kFinish) {
    if (inbox_.empty()) output_ = body["output"].text().substr(0, protocol::kLongestHarnessText);
    reply = {{"accepted", inbox_.empty()}};
  } else if (message.type == protocol::from_loop::kGiveUp) {
    const bool is_limit = body["limit"].flag();
    return fail_(is_limit ? store::Status::kLimit : store::Status::kError,
                 Error(text("reason"), text("cure")),
                 is_limit ? std::optional<std::string>("turns") : std::nullopt);
  } else {
    throw Error(format("it may not say \"{}\"", message.type));
  }
  channel_->send(protocol::to_loop::kDone, std::move(reply), borrow(fds));
}

}  // namespace stockade::supervisor
