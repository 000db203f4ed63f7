#include <gtest/gtest.h>

#include <map>

#include "base/json.h"
#include "base/os/channel.h"
#include "base/plain.h"

namespace stockade::test {
namespace {

TEST(Failures, KeepTheirKindAcrossAChannel) {
  auto [one, other] = make_socket_pair();
  Channel sender(std::move(one));
  Channel receiver(std::move(other));
  sender.send_failure(Error(ErrorKind::kConflict, "it is in use", "wait", EBUSY));
  const Error error = failure_in(receiver.receive().value());
  EXPECT_EQ(error.kind(), ErrorKind::kConflict);
  EXPECT_STREQ(error.what(), "it is in use");
  EXPECT_EQ(error.cure(), "wait");
  EXPECT_EQ(error.code(), EBUSY);
}

TEST(Failures, WithoutAKindAreInvalid) {
  const Message old{"failed", Object{{"cause", "no"}, {"cure", ""}, {"code", 0}}};
  EXPECT_EQ(failure_in(old).kind(), ErrorKind::kInvalid);
}

TEST(PlainForms, CarryAMapWhoseKeysAreNotStrings) {
  using Ports = std::map<uint16_t, uint16_t>;
  const Ports ports = {{8080, 80}, {8443, 443}};
  EXPECT_EQ(from_plain<Ports>(parse_byte_json(to_byte_json(to_plain(ports)))), ports);
}

}  // namespace
}  // namespace stockade::test
