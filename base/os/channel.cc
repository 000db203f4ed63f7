#include "base/os/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/json.h"

namespace stockade {
namespace {

struct Header {
  uint32_t version;
  uint32_t size;
};

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(Channel::kMaxFds * sizeof(int))> bytes{};
};

void attach(msghdr& message, Control& control, const std::vector<int>& fds) {
  const size_t size = fds.size() * sizeof(int);
  message.msg_control = &control;
  message.msg_controllen = CMSG_SPACE(size);
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), fds.data(), size);
}

void detach(const msghdr& message, std::vector<Fd>& fds) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights && rights->cmsg_type == SCM_RIGHTS) {
    std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    for (const int number : numbers) fds.emplace_back(number);
  }
  if ((message.msg_flags & MSG_CTRUNC) || fds.size() > Channel::kMaxFds) {
    throw Error::from_errno(EMFILE, "receive descriptors");
  }
}

std::string frame_of(std::string_view type, Object body, size_t fds) {
  body.push_back({"type", type});
  const std::string json = to_byte_json(std::move(body));
  if (json.size() > Channel::kMaxSize || fds > Channel::kMaxFds) {
    throw Error(ErrorKind::kTooLarge, format("the message \"{}\" is too large", type),
                "shorten the command or policy", EMSGSIZE);
  }
  const Header header{Channel::kVersion, static_cast<uint32_t>(json.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + json;
}

}  // namespace

Fd Message::take_fd(size_t index) {
  if (index >= fds.size()) throw Error(format("the message \"{}\" lacks a descriptor", type));
  return std::move(fds[index]);
}

bool Channel::send(std::string_view type, Object body, const std::vector<int>& fds) {
  std::string frame = frame_of(type, std::move(body), fds.size());
  Control control;
  for (size_t sent = 0; sent < frame.size();) {
    iovec rest{frame.data() + sent, frame.size() - sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    if (sent == 0 && !fds.empty()) attach(message, control, fds);
    const ssize_t size = retry([&] { return sendmsg(fd(), &message, MSG_NOSIGNAL); });
    if (size < 0 && (errno == EPIPE || errno == ECONNRESET)) return false;
    sent += check(size, "send the message \"{}\"", type);
  }
  return true;
}

void Channel::begin_last(std::string_view type, Object body) {
  unsent_ = frame_of(type, std::move(body), 0);
  const ssize_t size = ::send(fd(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  unsent_.erase(0, std::max<ssize_t>(size, 0));
}

void Channel::finish_last() {
  try {
    write_all(fd(), std::exchange(unsent_, {}));
  } catch (const Error& error) {
    if (error.code() != EPIPE && error.code() != ECONNRESET) throw;
  }
}

bool Channel::send_failure(const Error& error) {
  return send(kFailedMessage, {{"cause", error.what()},
                               {"cure", error.cure()},
                               {"code", error.code()},
                               {"kind", kind_name(error.kind())}});
}

Error failure_in(const Message& message) {
  const Value& body = message.body;
  // A supervisor of release 0.1 sends no kind.
  const ErrorKind kind =
      body["kind"].is_null() ? ErrorKind::kInvalid : kind_named(body["kind"].text());
  return Error(kind, body["cause"].text(), body["cure"].text(), body["code"].as<int>());
}

// Never reads past `size`, so descriptors stay with their own message.
bool Channel::fill_to(size_t size) {
  while (partial_.size() < size) {
    std::array<char, 8192> chunk;
    Control control;
    iovec room{chunk.data(), std::min(chunk.size(), size - partial_.size())};
    msghdr message{.msg_iov = &room,
                   .msg_iovlen = 1,
                   .msg_control = &control,
                   .msg_controllen = sizeof control};
    const ssize_t count = retry([&] { return recvmsg(fd(), &message, MSG_CMSG_CLOEXEC); });
    if (count < 0 && errno == EAGAIN) return false;
    at_end_ = count == 0 || (count < 0 && errno == ECONNRESET);
    if (at_end_) return false;
    partial_.append(chunk.data(), check(count, "receive a message"));
    detach(message, partial_fds_);
  }
  return true;
}

std::optional<Message> Channel::receive() {
  Header header{};
  if (!fill_to(sizeof header)) return std::nullopt;
  std::memcpy(&header, partial_.data(), sizeof header);
  if (header.version != kVersion) {
    throw Error(format("got a message of version {}, not {}", header.version, kVersion),
                "install all of Stockade's programs from one build");
  }
  if (header.size > kMaxSize) throw Error("got a message that is too large");
  if (!fill_to(sizeof header + header.size)) return std::nullopt;

  Value body = parse_byte_json(std::exchange(partial_, {}).substr(sizeof header));
  std::string type = body["type"].text();
  return Message{std::move(type), std::move(body), std::exchange(partial_fds_, {})};
}

Message Channel::expect(std::string_view type) {
  std::optional<Message> message = receive();
  if (!message)
    throw Error(ErrorKind::kUnavailable,
                format("the other process ended before it sent \"{}\"", type), {}, ECONNABORTED);
  if (message->type == kFailedMessage) throw failure_in(*message);
  if (message->type != type) throw Error(format("got \"{}\", not \"{}\"", message->type, type));
  return std::move(*message);
}

}  // namespace stockade
