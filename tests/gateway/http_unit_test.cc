// base/http/, and the rules that the gateway adds to its parser.

#include "base/http/events.h"
#include "base/http/parser.h"
#include "base/http/writer.h"
#include "gateway/http/head_rules.h"
#include "gateway/http/strict_parser.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

constexpr http::Parser::Limits kSmallHead{.head = 256};

// Gives `text` to the parser in pieces of `size` bytes, and returns the body.
std::string parse_in_pieces(auto& parser, std::string_view text, size_t size) {
  std::string unread;
  std::string body;
  for (size_t at = 0; at < text.size(); at += size) {
    unread += text.substr(at, size);
    if (!parser.has_head()) parser.take_head(unread);
    if (parser.has_head()) body += parser.take_body(unread);
  }
  return body;
}

// Returns the status with which the gateway refuses a request, or 0.
int strict_verdict(const std::string& text) {
  gateway::StrictParser parser = gateway::StrictParser::for_request();
  try {
    parse_in_pieces(parser, text, 4096);
    return 0;
  } catch (const gateway::Refusal& refusal) {
    return refusal.status();
  }
}

TEST(HttpHeads, LookupsIgnoreCaseAndKeepRepeats) {
  http::Head head{.headers = {{"Accept", "a"}, {"Other", "b"}, {"ACCEPT", "c"}}};
  EXPECT_EQ(head.count("accept"), 2);
  EXPECT_EQ(head.first("accept"), "a");
  EXPECT_EQ(head["accept"], "a, c");
  EXPECT_FALSE(head.has("accep"));
  head.set("accept", "d");
  EXPECT_EQ(head["Accept"], "d");
  EXPECT_EQ(head["Other"], "b");
}

TEST(HttpWriting, AChunkedRequestParsesBackInPiecesOfAnySize) {
  const http::Head sent{
      .method = "PUT", .authority = "a.test", .target = "/x?y", .headers = {{"Kept", "1"}}};
  const std::string body(26, 'b');
  const std::string text = http::request_head(sent, {.is_chunked = true}) + http::chunk(body) +
                           http::chunk("") + http::chunk("!") + http::last_chunk({{"Sum", "2"}});
  for (size_t size = 1; size <= text.size(); ++size) {
    const auto parser = http::Parser::for_request(kSmallHead);
    ASSERT_EQ(parse_in_pieces(*parser, text, size), body + "!") << size;
    const http::Head& head = parser->head();
    ASSERT_TRUE(parser->is_whole() && parser->keeps_alive() && head.has_body && !head.length);
    ASSERT_EQ(format("{} {} {} {}", head.method, head.target, head["host"], head["kept"]),
              "PUT /x?y a.test 1");
    ASSERT_FALSE(head.has("Sum"));
    ASSERT_EQ(parser->trailers().at(0).value, "2");
  }
}

TEST(HttpWriting, AResponseStatesItsFraming) {
  EXPECT_EQ(http::response_head({.status = 404, .reason = http::reason_phrase(404), .length = 0},
                                {.closes = true}),
            "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
  EXPECT_EQ(
      http::response_head({.status = 101, .reason = "Go", .is_websocket = true}, {.closes = true}),
      "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
}

TEST(HttpParsing, AClosedConnectionEndsOnlyAResponseWithNoFraming) {
  const auto may_end = [](std::string_view text) {
    const auto parser = http::Parser::for_response(kSmallHead);
    parse_in_pieces(*parser, text, 7);
    return parser->take_end();
  };
  EXPECT_TRUE(may_end("HTTP/1.1 200 OK\r\n\r\nab"));
  EXPECT_TRUE(may_end("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab"));
  EXPECT_FALSE(may_end("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab"));
  EXPECT_FALSE(may_end("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"));
  EXPECT_FALSE(may_end("HTTP/1.1 200 OK\r\nA: b"));
  EXPECT_FALSE(may_end(""));
}

TEST(HttpParsing, ABodilessResponseLeavesWhatFollowsUnread) {
  const auto parser = http::Parser::for_response(kSmallHead, true);
  std::string unread = "HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nNEXT";
  parser->take_head(unread);
  EXPECT_TRUE(parser->is_whole());
  EXPECT_EQ(parser->head().length, 4);
  EXPECT_FALSE(parser->knows_chunks());
  EXPECT_EQ(unread, "NEXT");
}

TEST(HttpParsing, AnErrorSaysWhetherTheHeadWasTooLarge) {
  const auto failure_of = [](const std::string& text) -> std::string {
    try {
      parse_in_pieces(*http::Parser::for_request({.head = 256, .body = 8}), text, text.size());
      return "none";
    } catch (const http::ParseError& error) {
      return error.is_head_too_large() ? "too large" : error.what();
    }
  };
  EXPECT_EQ(failure_of("GET /" + std::string(300, 'a')), "too large");
  EXPECT_EQ(failure_of("GET / HTTP/1.1\r\nA: " + std::string(300, 'a')), "too large");
  EXPECT_EQ(failure_of("G\1T / HTTP/1.1\r\n\r\n"), "bad method");
  EXPECT_EQ(failure_of("PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\n"), "body limit exceeded");
  EXPECT_EQ(failure_of("PUT / HTTP/1.1\r\nContent-Length: 8\r\n\r\n"), "none");
}

TEST(HttpParsing, TheGatewayRefusesWhatCouldBeReadTwoWays) {
  const std::string start = "POST / HTTP/1.1\r\nHost: a.test\r\n";
  EXPECT_EQ(strict_verdict(start + "\r\n"), 0);
  for (const char* rest : {"Host: b.test\r\n\r\n", "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
                           "Content-Length: 1, 1\r\n\r\n", "Transfer-Encoding: gzip\r\n\r\n",
                           "Transfer-Encoding: gzip, chunked\r\n\r\n", "A: b\n\n"})
    EXPECT_EQ(strict_verdict(start + rest), 400) << rest;
  EXPECT_EQ(strict_verdict("GET / HTTP/1.1\r\n\r\n"), 400);
  EXPECT_EQ(strict_verdict("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"), 403);
}

TEST(HttpParsing, TheGatewayBoundsHeadersTrailersAndChunkLines) {
  const auto lines = [](size_t bytes) {
    std::string text;
    while (text.size() < bytes) text += "Name: 0123456789\r\n";
    return text;
  };
  const std::string start = "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n";
  const std::string fits = lines(gateway::kLargestHead - 1000);
  const std::string too_many = lines(gateway::kLargestHead + 1000);
  EXPECT_EQ(strict_verdict(start + fits + "\r\n0\r\n" + fits + "\r\n"), 0);
  EXPECT_EQ(strict_verdict(start + too_many + "\r\n"), 431);
  EXPECT_EQ(strict_verdict(start + "\r\n0\r\n" + too_many + "\r\n"), 431);
  EXPECT_EQ(strict_verdict(start + "\r\n1;" + std::string(too_many.size(), 'e')), 431);
}

TEST(HttpEvents, AStreamSplitsTheSameInPiecesOfAnySize) {
  const std::string text =
      http::event_text("end", "1", "7") + ": comment\r\n\r\ndata: 2\r\ndata:3\r\n\r\ndata: 4\n";
  for (size_t size = 1; size <= text.size(); ++size) {
    http::EventSplitter raw;
    http::EventSplitter parsed;
    Words events;
    Words data;
    for (size_t at = 0; at < text.size(); at += size) {
      raw.add(text.substr(at, size), [&](const std::string& event) { events.push_back(event); });
      parsed.add_for_data(text.substr(at, size),
                          [&](const std::string& one) { data.push_back(one); });
    }
    ASSERT_EQ(events, (Words{"id: 7\nevent: end\ndata: 1\n\n", ": comment\r\n\r\n",
                             "data: 2\r\ndata:3\r\n\r\n"}));
    ASSERT_EQ(data, (Words{"1", "2\n3"}));
    ASSERT_EQ(raw.unfinished(), "data: 4\n");
  }
}

}  // namespace
}  // namespace stockade::test
