#pragma once

#include <algorithm>
#include <boost/pfr/core.hpp>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/channel.h"
#include "base/os/fd.h"
#include "base/plain.h"
#include "base/value.h"

// Declares a message between two processes as a struct, and carries it over a Channel.
//
//   struct Entered {
//     static constexpr std::string_view kType = "entered";
//     static constexpr std::string_view kFields = "uid gid";
//     uid_t uid;
//     gid_t gid;
//     AttachedFd root;
//   };
//
//   send(channel, Entered{uid, gid, root.get()});
//   Fd root = expect<Entered>(channel).root.take();
//
// kFields gives the JSON name of each member that is not a descriptor, in order, and the compiler
// checks the count. A message that only passes between programs of one build may leave kFields out,
// and its members are then numbered. A member may have any type that base/plain.h can carry.
//
// Descriptors travel in the order of their members. An optional<AttachedFd> or an AttachedFds must
// therefore come after every descriptor that is required.
//
// A message whose wire form does not fit this scheme defines `Encoded encode() const` and
// `static T decode(Message&)` itself.
namespace stockade::protocol {

// A descriptor in a message. The sender lends a number, or hands over an Fd. A received message
// owns the descriptor until take() is called. Copies share it, since Boost.PFR needs to copy.
class AttachedFd {
 public:
  AttachedFd() = default;
  AttachedFd(int borrowed) : borrowed_(borrowed) {}
  AttachedFd(Fd owned) : owned_(std::make_shared<Fd>(std::move(owned))) {}

  int get() const { return owned_ ? owned_->get() : borrowed_; }  // Negative if there is none.
  Fd take() const { return owned_ ? std::move(*owned_) : Fd(); }

 private:
  int borrowed_ = -1;
  std::shared_ptr<Fd> owned_;
};

// All the remaining descriptors of a message, lent or owned as with AttachedFd.
class AttachedFds {
 public:
  AttachedFds() = default;
  AttachedFds(const std::vector<int>& borrowed) : fds_(borrowed.begin(), borrowed.end()) {}
  AttachedFds(std::vector<Fd> owned) {
    for (Fd& fd : owned) fds_.emplace_back(std::move(fd));
  }

  std::vector<int> get() const {
    std::vector<int> numbers;
    numbers.reserve(fds_.size());
    for (const AttachedFd& fd : fds_) numbers.push_back(fd.get());
    return numbers;
  }
  std::vector<Fd> take() const {
    std::vector<Fd> taken;
    taken.reserve(fds_.size());
    for (const AttachedFd& fd : fds_) taken.push_back(fd.take());
    return taken;
  }

 private:
  std::vector<AttachedFd> fds_;
};

// A message in the form that Channel::send takes. The descriptors are borrowed from the struct.
struct Encoded {
  Object body;
  std::vector<int> fds;
};

template <typename T>
concept MessageStruct = std::convertible_to<decltype(T::kType), std::string_view>;

namespace detail {

template <typename T>
concept Attachment = std::same_as<T, AttachedFd> || std::same_as<T, std::optional<AttachedFd>> ||
                     std::same_as<T, AttachedFds>;

template <typename T, size_t... Index>
constexpr size_t count_json_members(std::index_sequence<Index...>) {
  return (size_t{0} + ... + !Attachment<boost::pfr::tuple_element_t<Index, T>>);
}

// Returns the JSON name of T's member number `index`, not counting descriptors.
template <typename T>
std::string field_name(size_t index) {
  if constexpr (requires { T::kFields; }) {
    static_assert(
        static_cast<size_t>(std::ranges::count(T::kFields, ' ')) + 1 ==
            count_json_members<T>(std::make_index_sequence<boost::pfr::tuple_size_v<T>>()),
        "kFields must name each member that is not a descriptor");
    std::string_view names = T::kFields;
    for (; index > 0; --index) names.remove_prefix(names.find(' ') + 1);
    return std::string(names.substr(0, names.find(' ')));
  } else {
    return std::to_string(index);
  }
}

// Never defined: its return type is the message that a lambda takes.
template <typename Result, typename Lambda, typename Parameter>
std::remove_cvref_t<Parameter> parameter_of(Result (Lambda::*)(Parameter) const);

}  // namespace detail

template <MessageStruct T>
Encoded encode(const T& message) {
  if constexpr (requires { message.encode(); }) {
    return message.encode();
  } else {
    Encoded encoded;
    boost::pfr::for_each_field(message, [&]<typename Member>(const Member& member) {
      if constexpr (std::same_as<Member, AttachedFd>) {
        encoded.fds.push_back(member.get());
      } else if constexpr (std::same_as<Member, std::optional<AttachedFd>>) {
        if (member && member->get() >= 0) encoded.fds.push_back(member->get());
      } else if constexpr (std::same_as<Member, AttachedFds>) {
        for (const int fd : member.get()) encoded.fds.push_back(fd);
      } else {
        encoded.body.push_back({detail::field_name<T>(encoded.body.size()), to_plain(member)});
      }
    });
    return encoded;
  }
}

// Moves the descriptors out of `message`, and does not look at its type. Throws if a member has the
// wrong type, or if a member or descriptor that is not optional is missing.
template <MessageStruct T>
T decode(Message& message) {
  if constexpr (requires { T::decode(message); }) {
    return T::decode(message);
  } else {
    T decoded{};
    size_t next_field = 0;
    size_t next_fd = 0;
    boost::pfr::for_each_field(decoded, [&]<typename Member>(Member& member) {
      if constexpr (std::same_as<Member, AttachedFd>) {
        member = message.take_fd(next_fd++);
      } else if constexpr (std::same_as<Member, std::optional<AttachedFd>>) {
        if (next_fd < message.fds.size()) member = message.take_fd(next_fd++);
      } else if constexpr (std::same_as<Member, AttachedFds>) {
        std::vector<Fd> rest;
        while (next_fd < message.fds.size()) rest.push_back(message.take_fd(next_fd++));
        member = std::move(rest);
      } else {
        member = from_plain<Member>(message.body[detail::field_name<T>(next_field++)]);
      }
    });
    return decoded;
  }
}

// Returns false if the peer has gone.
template <MessageStruct T>
bool send(Channel& channel, const T& message) {
  Encoded encoded = encode(message);
  return channel.send(T::kType, std::move(encoded.body), encoded.fds);
}

// Waits for a T. Throws at the end of the channel, at any other message, and what the peer reports
// as a failure.
template <MessageStruct T>
T expect(Channel& channel) {
  Message message = channel.expect(T::kType);
  return decode<T>(message);
}

template <MessageStruct T>
bool is(const Message& message) {
  return message.type == T::kType;
}

template <MessageStruct T>
bool is(const std::optional<Message>& message) {
  return message && is<T>(*message);
}

// Returns the next message if it is a T. Any other message, a failure too, is dropped.
template <MessageStruct T>
std::optional<T> receive(Channel& channel) {
  std::optional<Message> message = channel.receive();
  if (!is<T>(message)) return std::nullopt;
  return decode<T>(*message);
}

// Decodes `message` for the lambda that takes its struct (by value or by const reference), and
// calls that lambda. Returns false if no lambda takes it.
template <typename... Handlers>
bool dispatch(Message& message, const Handlers&... handlers) {
  const auto offer = [&]<typename Handler>(const Handler& handler) {
    using T = decltype(detail::parameter_of(&Handler::operator()));
    if (!is<T>(message)) return false;
    handler(decode<T>(message));
    return true;
  };
  return (offer(handlers) || ...);
}

}  // namespace stockade::protocol
