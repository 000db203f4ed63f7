// Costs and ceilings, against a provider that keeps a bill of its own: tests/servers/billing.py.

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

// Runs with the providers' own clients. ask() returns the text of one streamed reply.
constexpr const char* kBilledClient = R"(
import base64, struct, sys, time
def start(api, said, fault="", most=32000):
  more = dict(model="billed", stream=True, metadata={"user_id": fault})
  if api == "messages":
    import anthropic
    return anthropic.Anthropic(max_retries=0).messages.create(messages=said, max_tokens=most, **more)
  import openai
  client = openai.OpenAI(max_retries=0)
  if api == "responses": return client.responses.create(input=said, max_output_tokens=most, **more)
  return client.chat.completions.create(messages=said, max_tokens=most, **more)
def ask(*arguments): return list(start(*arguments))
def user(content): return {"role": "user", "content": content}
def encoded(start, size): return base64.b64encode(start.ljust(size, b"x")).decode()
)";

class Ceilings : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    const char* rest =
        "key_env = 'FORGE_TOKEN'\nmodels.billed = {input = 3, output = 15, cached_input = 0.3}\n"
        "models.small = {input = 1, output = 1, max_input = 200000, web_search = 10}";
    configure(
        format("[providers.local]\napi = 'openai'\nbase_url = 'http://localhost:{0}/v1'\n{2}\n"
               "[providers.far]\napi = 'anthropic'\nbase_url = 'https://api.test:{1}'\n{2}\n",
               http_port_, https_port_, rest));
    write("../outside/bills.jsonl", "");
  }
  Words under(const std::string& dollars) const {
    return with_python_clients(
        mapped({"--provider", "local", "--provider", "far", "--cost", dollars}));
  }
  Outcome client(const std::string& dollars, const std::string& code) {
    write("client.py", kBilledClient + code);
    return run(under(dollars), "python3 client.py");
  }
  Value::Array bills() const {
    Value::Array all;
    const std::string text = host("cat ../outside/bills.jsonl");
    for (const std::string_view line : split(text, '\n')) all.push_back(parse_json(line, "a bill"));
    return all;
  }
  double billed() const {
    double sum = 0;
    for (const Value& bill : bills()) sum += bill["cost"].number();
    return sum;
  }
  static double cost(const Outcome& outcome) { return outcome.result["usage"]["cost"].number(); }
};

TEST_F(Ceilings, AGrowingConversationNearlyReachesTheCeilingAndIsToldWhy) {
  for (const char* api : {"messages", "responses", "chat"}) {
    write("../outside/bills.jsonl", "");
    const Outcome outcome = client("2", format(R"(
said = [user("word " * 40000)]
try:
  while True:
    ask("{}", said)
    said += [{{"role": "assistant", "content": "hello"}}, user("more " * 40)]
except Exception as error: print(error.status_code, error.message))",
                                               api));
    EXPECT_EQ(outcome.result["limit"].text(), "cost") << outcome;
    EXPECT_EQ(outcome.code, 137);
    EXPECT_TRUE(outcome.out.starts_with(api[0] == 'm' ? "402 " : "400 ") &&
                contains(outcome.out, "resume"))
        << outcome;
    EXPECT_LE(billed(), 2);
    EXPECT_GE(billed(), 1.8);
    EXPECT_NEAR(cost(outcome), billed(), 1e-6);
    EXPECT_TRUE(outcome.result["denied"].items().empty());
  }
}

TEST_F(Ceilings, ATaskThatIgnoresTheErrorIsEndedAndCanBeResumedWithMore) {
  const std::string call =
      R"(curl -so /dev/null -w '%{http_code}\n' -d '{"model": "billed", "max_tokens": 9, "messages": []}' $OPENAI_BASE_URL/chat/completions)";
  const Outcome outcome = run(under("0.0001"), call + "; sleep 100");
  EXPECT_EQ(outcome.out, "400\n");
  EXPECT_EQ(outcome.result["limit"].text(), "cost");
  EXPECT_EQ(stockade({"resume", "last", "--cost", "1", "--", "sh", "-c", call}).out, "200\n");
}

TEST_F(Ceilings, AStreamThatFailsAtOnceCostsNothing) {
  const Outcome outcome = client("1", R"(
for api in ["messages", "responses"] * 3:
  try: ask(api, [user("word " * 20000)], "fails")
  except Exception as error: print(error.body["error"]["type"])
ask("messages", [user("hi")]))");
  EXPECT_TRUE(printed(outcome, "overloaded_error\noverloaded_error\noverloaded_error\n"));
  EXPECT_NEAR(cost(outcome), billed(), 1e-6);
  EXPECT_FALSE(outcome.result["usage"].find("most_cost"));
  for (const Value& reply : events("model_reply")) EXPECT_LT(reply["counted_cost"].number(), 0.01);
}

TEST_F(Ceilings, AnAbandonedStreamIsClosedAndCostsWhatWasSeen) {
  const Outcome outcome = client("2", R"(
for api, fault, events in [("messages", "hangs", 3), ("responses", "hangs", 3), ("responses", "thinks", 1)]:
  with start(api, [user(api + "word " * 8000)], fault) as stream:
    for _ in range(events): next(stream)
    time.sleep(1 if fault == "thinks" else 0)
  time.sleep(0.3))");
  ASSERT_TRUE(printed(outcome, ""));
  ASSERT_TRUE(eventually([&] { return bills().size() == 3; }));
  for (const Value& bill : bills()) EXPECT_TRUE(bill["was_closed"].flag());
  const Value::Array replies = events("model_reply");
  ASSERT_EQ(replies.size(), 3);
  for (const Value& reply : replies) {
    EXPECT_TRUE(reply["estimated"].flag());
    EXPECT_NEAR(reply["input"].number(), 10'000, 100);
  }
  EXPECT_EQ(replies[0]["output"].integer(), 250);
  EXPECT_EQ(replies[1]["output"].integer(), 250);
  EXPECT_EQ(replies[2]["output"].integer(), 0);
  EXPECT_GE(replies[2]["counted_tokens"].integer(), 10'000 + 400);
  EXPECT_TRUE(outcome.result["usage"].find("most_cost"));
  EXPECT_TRUE(contains(stockade({"show", "last"}).out, "cost about $0.09"));
}

TEST_F(Ceilings, AScreenshotAndAPdfAreSent) {
  const Outcome outcome = client("0.2", R"(
png = encoded(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1280, 800), 750_000)
pdf = encoded(b"%PDF-1.7", 750_000)
def block(kind, media, data): return {"type": kind, "source": {"type": "base64", "media_type": media, "data": data}}
ask("chat", [user([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + png}}])], "", 500)
ask("messages", [user([block("image", "image/png", png)])], "", 500)
ask("responses", [user([{"type": "input_file", "filename": "a", "file_data": "data:application/pdf;base64," + pdf}])], "", 500)
said = [user([block("document", "application/pdf", pdf)])]
ask("messages", said, "", 500)
ask("messages", said + [{"role": "assistant", "content": "hello"}, user("more")], "", 500))");
  EXPECT_TRUE(printed(outcome, ""));
  EXPECT_NEAR(cost(outcome), billed(), 1e-6);
  Words paths;
  for (const Value& request : events("request")) paths.push_back(request["path"].text());
  EXPECT_EQ(join(paths, " "),
            "/v1/chat/completions /v1/messages /v1/responses/input_tokens /v1/responses "
            "/v1/messages/count_tokens /v1/messages /v1/messages");
}

TEST_F(Ceilings, ARequestOfMoreBytesThanTheCeilingBuysIsCounted) {
  EXPECT_TRUE(printed(client("0.5", R"(ask("messages", [user("word " * 80000)]))"), ""));
  EXPECT_EQ(client("0.2", R"(ask("messages", [user("drow " * 80000)]))").result["limit"].text(),
            "cost");
  EXPECT_EQ(bills().size(), 1);
}

TEST_F(Ceilings, CallsThatEachAskForMoreThanTheCeilingRunTogether) {
  const Outcome outcome = client("2", R"(
import anthropic
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool: list(pool.map(lambda _: ask("messages", [user("hi")], "slow", 200_000), range(4))))");
  EXPECT_TRUE(printed(outcome, ""));
  double reserved = 0;
  for (const Value& call : events("model_call")) {
    EXPECT_GE(call["max_output"].integer(), 8192);
    reserved += call["reserved_cost"].number();
  }
  EXPECT_LE(reserved, 2);
  EXPECT_TRUE(
      std::ranges::any_of(bills(), [](const Value& bill) { return bill["calls"].integer() > 2; }));
}

TEST_F(Ceilings, AProvidersToolNeedsABoundThatFits) {
  const auto search = [&](const std::string& dollars, const std::string& bound) {
    return run(under(dollars), "curl -s --data-binary @- $OPENAI_BASE_URL/responses",
               format(R"({{"model": "small", "tools": [{{"type": "web_search"}}]{}}})", bound));
  };
  EXPECT_TRUE(was_denied(search("9", ""), "web_search"));
  const Outcome dear = search("0.5", R"(, "max_tool_calls": 2)");
  EXPECT_TRUE(was_denied(dear, "may use 600048 tokens, for $0.62"));
  EXPECT_EQ(dear.status(), "exited");
  EXPECT_TRUE(seen().empty());
  EXPECT_TRUE(contains(search("1", R"(, "max_tool_calls": 2)").out, "hello"));
}

}  // namespace
}  // namespace stockade::test
