// The gateway's readers of hostile bytes, however those are cut up.

#include <random>

#include "base/json.h"
#include "gateway/dialer.h"
#include "gateway/dns/message.h"
#include "gateway/host_sniffing.h"
#include "gateway/http/strict_parser.h"
#include "gateway/models/reply.h"
#include "policies/document.h"
#include "policies/syntax.h"
#include "protocol/gateway.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using namespace std::string_literals;

Words cut_up(const std::string& text, std::mt19937& random) {
  Words pieces;
  for (size_t at = 0; at < text.size(); at += pieces.back().size())
    pieces.push_back(text.substr(at, 1 + (random() % 7)));
  return pieces;
}

TEST(Scrubbing, AStreamComesOutAsTheWholeWould) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const Words secrets = {"abab", "aabba"};
    std::string text(40, 'a');
    for (char& letter : text) letter = "aabbc"[random() % 5];
    gateway::Scrubber scrubber(secrets);
    gateway::Scrubber hasty(secrets, 3);
    std::string out;
    std::string hasty_out;
    for (const std::string& piece : cut_up(text, random)) {
      out += scrubber.pass(piece);
      hasty_out += hasty.pass(piece);
    }
    ASSERT_EQ(out + scrubber.finish(), scrubber.whole(text)) << text;
    hasty_out += hasty.finish();
    ASSERT_EQ(hasty_out.size(), text.size());
    for (const std::string& secret : secrets) ASSERT_FALSE(contains(hasty_out, secret));
  }
}

TEST(HttpParsing, AChunkedRequestReadsTheSameInAnyPieces) {
  const std::string text =
      "POST /a HTTP/1.1\r\nHost: a.test\r\nConnection: x-hop\r\nX-Hop: 1\r\nKept: 2\r\n"
      "Transfer-Encoding: chunked\r\n\r\n3;e=1\r\nabc\r\n2\r\nde\r\n0\r\nLast: 3\r\n\r\nNEXT";
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    gateway::StrictParser parser = gateway::StrictParser::for_request();
    std::string unread;
    std::string body;
    for (const std::string& piece : cut_up(text, random)) {
      unread += piece;
      if (!parser.has_head()) parser.take_head(unread);
      if (parser.has_head()) body += parser.take_body(unread);
    }
    ASSERT_EQ(
        format("{} {} {} {}", body, unread, parser.head().headers.size(), parser.trailers().size()),
        "abcde NEXT 1 1");
  }
}

TEST(Greetings, OnlyHttpAndTlsAreHeldBack) {
  gateway::Tls tls("");
  using State = gateway::SniffedHost::State;
  for (const std::string& text :
       {"SSH-2.0-x\r\n"s, "EHLO a.test\r\n"s, "\0\0\0\x08"s, "ping"s, "*1\r\n"s})
    EXPECT_EQ(gateway::SniffedHost::in(text, tls).state, State::kRead) << text;
  EXPECT_EQ(gateway::SniffedHost::in("GET /", tls).state, State::kUnclear);
  EXPECT_EQ(gateway::SniffedHost::in("GET / HTTP/1.1\r\nHo", tls).state, State::kPartial);
  EXPECT_EQ(gateway::SniffedHost::in("\r\nGET / HTTP/1.1\r\nhost: A.test:80\r\n\r\n", tls).host,
            "a.test");
  EXPECT_EQ(gateway::SniffedHost::in("\x16\x03\x01\x00\x40\x01"s, tls).state, State::kPartial);
  EXPECT_THROW(gateway::SniffedHost::in("\x16\x03\x01\x00\x04\x02\0\0\0"s, tls), gateway::Refusal);
}

TEST(Names, DamagedQueriesAreDroppedOrAnsweredWithinBounds) {
  const std::string good = "\x12\x34\x01\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"s;
  EXPECT_EQ(gateway::dns::Query::parse(good)->name(), "api.test");
  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    std::string packet = good.substr(0, 1 + (random() % 40));
    packet[random() % packet.size()] = static_cast<char>(random());
    if (const std::optional<gateway::dns::Query> query = gateway::dns::Query::parse(packet)) {
      ASSERT_LE(query->reply({gateway::dns::Code::kNoSuchName}).size(), packet.size());
    }
  }
}

TEST(Metering, ARunningCountIsNotTakenForTheLast) {
  const std::string chunk =
      R"(data: {"model": "m", "choices": [{}], "usage": {"prompt_tokens": 5, "completion_tokens": 1}})"
      "\r\n\r\n"s;
  std::mt19937 random(4);
  gateway::ModelReply reply(policies::Operation::kChat, true, true);
  std::string passed;
  for (const std::string& piece : cut_up(chunk, random)) passed += reply.take(piece);
  EXPECT_EQ(passed, chunk);
  EXPECT_FALSE(reply.is_usage_final());
  reply.take("data: [DONE]\n\n");
  EXPECT_TRUE(reply.is_usage_final());
  EXPECT_EQ(reply.usage().tokens.total(), 6);
}

TEST(Names, AnOutsideReplyLosesItsAddressesAndADamagedOneIsAFailure) {
  const std::string head = "\x12\x34\x81\x80\0\1\0\2\0\0\0\0\3api\4test\0\0\x0f\0\1"s;
  const std::string address = "\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x0a\x53\0\1"s;
  const std::string mail = "\xc0\x0c\0\x0f\0\1\0\0\0\1\0\7\0\5\2mx\xc0"s;
  const std::string good = head + address + mail + "\x10";
  const gateway::dns::Answer answer = gateway::dns::Answer::from_outside(good);
  ASSERT_EQ(answer.records.size(), 1);
  EXPECT_EQ(answer.records[0].data, "\0\5\2mx\4test\0"s);
  const std::string loop = head + address + mail + static_cast<char>(good.size() - 2);
  EXPECT_EQ(gateway::dns::Answer::from_outside(loop).code, gateway::dns::Code::kFailure);
  for (size_t size = 0; size < good.size(); ++size)
    EXPECT_EQ(gateway::dns::Answer::from_outside(good.substr(0, size)).code,
              gateway::dns::Code::kFailure)
        << size;
  std::mt19937 random(4);
  for (int round = 0; round < 5000; ++round) {
    std::string packet = good;
    packet[random() % packet.size()] = static_cast<char>(random());
    for (const gateway::dns::Record& record : gateway::dns::Answer::from_outside(packet).records)
      ASSERT_NE(record.type, gateway::dns::kA);
  }
}

TEST(GatewayPolicy, ArrivesWithAllButItsFilesAndProcess) {
  const auto parsed = [](const std::string& text) {
    policies::Policy policy;
    policies::merge_document(policy, policies::parse_definition(text, "policy"), "policy");
    return policy;
  };
  const std::string needed = R"(
    limits = { upload = "1MiB", cost = 0.5, tokens = 100 }
    setup = { command = "true", allow = ["c.test"] }
    [network]
    allow = ["*.a.test:8000-8010", "10.0.0.0/8"]
    deny = ["b.a.test"]
    hosts = { "d.test" = "10.1.2.3" }
    publish = ["8080:80"]
    unknown = "ask"
    rules = [{ host = "e.a.test", methods = ["GET"], paths = ["/x/**"] }]
    [files]
    private = ["notes"]
  )";
  const Value sent = protocol::encode_gateway_policy(
      parsed(needed + "hide = ['x']\n[process]\nenv = { A = 'b' }\n"));
  const policies::Policy received =
      protocol::decode_gateway_policy(parse_byte_json(to_byte_json(sent)));
  EXPECT_EQ(to_json(policies::complete_document(received)),
            to_json(policies::complete_document(parsed(needed))));
}

TEST(Proxies, NoProxyCoversNamesBeneathAndRanges) {
  const char* list = ".corp.test, a.test:8443,10.0.0.0/8,<local>";
  for (const policies::Endpoint& endpoint : {policies::Endpoint{"corp.test", 443},
                                             {"x.corp.test", 80},
                                             {"a.test", 8443},
                                             {"10.1.1.1", 22}})
    EXPECT_TRUE(gateway::is_exempt(endpoint, list)) << endpoint.text();
  for (const policies::Endpoint& endpoint :
       {policies::Endpoint{"acorp.test", 443}, {"a.test", 443}})
    EXPECT_FALSE(gateway::is_exempt(endpoint, list));
}

}  // namespace
}  // namespace stockade::test
