#include <gtest/gtest.h>

#include "base/json.h"
#include "base/os/sockets.h"
#include "protocol/control.h"

namespace stockade::protocol {
namespace {

using namespace std::chrono_literals;

struct WithDescriptors {
  static constexpr std::string_view kType = "with_descriptors";
  std::optional<int> number;
  AttachedFd required;
  std::optional<AttachedFd> maybe;
  AttachedFds rest;
};

std::pair<Channel, Channel> connected_channels() {
  auto [one, other] = make_socket_pair();
  return {Channel(std::move(one)), Channel(std::move(other))};
}

template <typename T>
std::string wire_form(const T& message) {
  return std::string(T::kType) + " " + to_byte_json(encode(message).body);
}

std::string wire_form(const std::string& type, std::string_view json) {
  return type + " " + to_byte_json(parse_json(json, type));
}

TEST(Messages, TheControlSocketKeepsItsNames) {
  EXPECT_EQ(wire_form(request::Cancel{2s}), wire_form("cancel", R"({"grace_ms":2000})"));
  EXPECT_EQ(wire_form(request::Answer{3, true, "me"}),
            wire_form("answer", R"({"question":3,"granted":true,"by":"me"})"));
  EXPECT_EQ(wire_form(request::Freeze{}), wire_form("freeze", "{}"));
  EXPECT_EQ(wire_form(reply::Entered{1, 2, 0}), wire_form("entered", R"({"uid":1,"gid":2})"));
  EXPECT_EQ(wire_form(reply::Questions{}), wire_form("questions", R"({"questions":[]})"));
  EXPECT_EQ(wire_form(reply::Questions{{{"ab-3", 3, "host", "x.test:443", "ab", "noon"}}}),
            wire_form("questions", R"({"questions":[{"id":"ab-3","question":3,"kind":"host",
                                       "target":"x.test:443","task":"ab","asked":"noon"}]})"));
  EXPECT_EQ(wire_form(reply::FirstQuestion{}), wire_form("question", R"({"question":null})"));
  EXPECT_EQ(wire_form(reply::Streams{.input = 7, .error = 9}),
            wire_form("streams", R"({"input":0,"error":1})"));
}

TEST(Messages, DescriptorsArriveInTheOrderOfTheirMembers) {
  auto [sender, receiver] = connected_channels();
  const Fd a = sealed_file("a", "a");
  const Fd b = sealed_file("b", "bb");
  send(sender, WithDescriptors{4, a.get(), b.get(), std::vector{a.get(), b.get()}});
  const WithDescriptors full = expect<WithDescriptors>(receiver);
  EXPECT_EQ(full.number, 4);
  EXPECT_EQ(status_of(full.required.take().get()).st_size, 1);
  EXPECT_EQ(status_of(full.maybe.value().get()).st_size, 2);
  EXPECT_EQ(full.rest.take().size(), 2U);

  send(sender, WithDescriptors{.required = a.get()});
  const WithDescriptors least = expect<WithDescriptors>(receiver);
  EXPECT_FALSE(least.number || least.maybe || !least.rest.get().empty());
}

TEST(Messages, AMissingMemberOrDescriptorIsAnError) {
  auto [sender, receiver] = connected_channels();
  sender.send(WithDescriptors::kType);
  EXPECT_THROW(expect<WithDescriptors>(receiver), Error);
  sender.send(request::Revoke::kType, {{"target", "a"}});
  EXPECT_THROW(expect<request::Revoke>(receiver), Error);
}

TEST(Messages, DispatchCallsOnlyTheHandlerOfTheType) {
  auto [sender, receiver] = connected_channels();
  send(sender, request::Signal{15});
  Message message = receiver.receive().value();
  int number = 0;
  const auto on_freeze = [](request::Freeze) { ADD_FAILURE(); };
  EXPECT_FALSE(dispatch(message, on_freeze));
  EXPECT_TRUE(
      dispatch(message, on_freeze, [&](const request::Signal& signal) { number = signal.number; }));
  EXPECT_EQ(number, 15);
}

TEST(Messages, ARunRequestCarriesItsLaunchSpec) {
  auto [sender, receiver] = connected_channels();
  send(sender, request::Run{{.spec = {.setup = "make"}, .command = {"true"}}});
  EXPECT_EQ(receive<request::Run>(receiver).value().request.spec.setup, "make");
}

}  // namespace
}  // namespace stockade::protocol
