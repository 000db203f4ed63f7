// What a reply costs, how a request is bounded, and what the screen masks.

#include <random>

#include "base/digest.h"
#include "base/json.h"
#include "gateway/models/call_history.h"
#include "gateway/models/image_tokens.h"
#include "gateway/models/meter.h"
#include "gateway/models/provider_work.h"
#include "gateway/models/reply.h"
#include "gateway/secrets/secret_scanner.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using policies::Api;

gateway::Bill bill_of_chat(const std::string& model, const std::string& members) {
  gateway::ModelReply reply(policies::Operation::kChat, false, false);
  reply.take(format("{{{}}}", members));
  reply.take_end();
  return gateway::bill_for(reply.usage(), policies::Provider::built_in("openai").value(), model);
}

gateway::InputSize size_of_messages(const std::string& messages, const std::string& more = "") {
  const std::string text = format(R"({{"model": "m", "messages": [{}]{}}})", messages, more);
  return gateway::InputSize::of(parse_json(text, "a request"), text.size(), Api::kAnthropic);
}

TEST(Bills, ThinkingThatIsOnlyInTheTotalIsOutput) {
  const gateway::Bill bill = bill_of_chat(
      "gpt-4o",
      R"("usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110})");
  EXPECT_EQ(bill.tokens.total(), 5110);
  EXPECT_DOUBLE_EQ(bill.cost, (100 * 2.5 + 5010 * 10) / 1e6);
}

TEST(Bills, AModelATierOrAToolWithNoPriceMakesTheCostUnknown) {
  const std::string usage = R"("usage": {"input_tokens": 100, "output_tokens": 10})";
  EXPECT_TRUE(bill_of_chat("gpt-4o", usage + R"(, "service_tier": "default")").is_priced);
  EXPECT_TRUE(bill_of_chat("ft:gpt-4o-2024-08-06:owner::1", usage).is_priced);
  EXPECT_FALSE(bill_of_chat("gpt-99", usage).is_priced);
  EXPECT_FALSE(bill_of_chat("gpt-4o", usage + R"(, "service_tier": "scale")").is_priced);
  EXPECT_FALSE(bill_of_chat("gpt-4o", usage + R"(, "output": [{"type": "code_interpreter_call"}])")
                   .is_priced);
}

TEST(Bills, EveryListedPriceIsReadAndWrittenWhole) {
  const Value list = parse_json(policies::kListPrices, "the list");
  for (const char* provider : {"openai", "anthropic"}) {
    for (const auto& [model, table] : list[provider].members()) {
      const Value written = policies::Price::from(table, {}).to_value();
      EXPECT_GE(written.members().size(), table.members().size()) << model;
      EXPECT_EQ(to_json(policies::Price::from(written, {}).to_value()), to_json(written));
    }
  }
}

TEST(InputBounds, OnlyARequestThatKeepsAllOfAnEarlierOneIsBoundedByIt) {
  const std::string text(50'000, 'a');
  const std::string first = format(R"({{"role": "user", "content": "{}"}})", text);
  const std::string marked = format(
      R"({{"role": "user", "content": [{{"type": "text", "text": "{}", "cache_control": {{}}}}]}})",
      text);
  const std::string next = R"(, {"role": "user", "content": "more"})";
  gateway::CallHistory history;
  history.note_input(size_of_messages(marked + next), {.input = 1000, .cached_input = 9000});
  EXPECT_TRUE(
      history.bound_of(size_of_messages(first + next + next, R"(, "metadata": 1)")).is_cached);
  EXPECT_FALSE(
      history.bound_of(size_of_messages(first + next, R"(, "prompt_cache_key": "new")")).is_cached);
  const auto most = [&](const std::string& messages, const std::string& more = "") {
    return history.bound_of(size_of_messages(messages, more)).most;
  };
  EXPECT_EQ(most(first + next), 10'000);
  EXPECT_NEAR(most(first + next + next), 10'030, 20);
  EXPECT_GT(most(first + next, format(R"(, "system": "{}")", text)), 60'000);
  EXPECT_GT(most(first), 50'000);
  EXPECT_GT(most(first + R"(, {"role": "user", "content": "else"})"), 50'000);
  EXPECT_GT(most(first + next, R"(, "thinking": {"type": "adaptive"})"), 50'000);
}

TEST(InputBounds, NoPartHidesWhatItCosts) {
  const auto size = [](const std::string& part) {
    const std::string text = format(R"({{"input": [{}]}})", part);
    return gateway::InputSize::of(parse_json(text, "a request"), text.size(), Api::kOpenAi);
  };
  const gateway::CallHistory none;
  EXPECT_GT(none.bound_of(size(format(R"({{"type": "image_url", "content": "{}"}})",
                                      std::string(200'000, 'a'))))
                .most,
            200'000);
  for (const char* part : {R"({"id": "m", "type": null})", R"({"id": "r", "type": "reasoning"})"})
    EXPECT_NE(none.bound_of(size(part)).uncounted, "") << part;
  EXPECT_EQ(none.bound_of(size(R"({"id": "r", "type": "reasoning", "encrypted_content": "g"})"))
                .uncounted,
            "");
  EXPECT_TRUE(size(R"({"content": [{"type": "input_audio"}]})").has_audio);
  EXPECT_TRUE(
      size(R"({"content": [{"prompt_cache_breakpoint": {"ttl": "12h"}}]})").writes_long_cache);
  for (const std::string type : {"function", "code_interpreter"}) {
    const Value request =
        parse_json(format(R"({{"input": [{{"tools": [{{"type": "{}"}}]}}]}})", type), "a request");
    EXPECT_EQ(gateway::ProviderWork::of(request, policies::Operation::kResponses).unbounded.empty(),
              type == "function");
  }
}

TEST(InputBounds, APictureGoesByItsPixels) {
  const auto tokens = [](const std::string& start) {
    return gateway::most_image_tokens(base64(from_hex(start).value() + std::string(9000, 'x')),
                                      Api::kAnthropic, "m");
  };
  // Anthropic's manual gives 1,334 tokens for 1,000 pixels square.
  for (const char* start : {"89504e470d0a1a0a0000000d49484452000003e8000003e8",
                            "ffd8ffe000040000ffdb000300ffc200110803e803e8"}) {
    EXPECT_GE(tokens(start), 1334);
    EXPECT_LE(tokens(start), 1600);
  }
  for (const char* start : {"", "ffd8ffe0ffff", "89504e470d0a1a0a0000000d49484452ffffffffffffffff"})
    EXPECT_EQ(tokens(start), 5000);
}

TEST(Ceiling, NoSeriesOfCallsPassesItOrStopsFarShort) {
  std::mt19937 random(5);
  for (int round = 0; round < 200; ++round) {
    const policies::Limits limits{.tokens = 100'000 + (random() % 900'000)};
    gateway::Meter meter(limits);
    uint64_t used = 0;
    for (;;) {
      const uint64_t input = random() % 5000;
      const gateway::Meter::Allowance allowance =
          meter.reserve({[&](uint64_t output) { return gateway::Spend{input + output}; }, 1,
                         1 + (random() % 200'000)});
      if (allowance.exhausted) break;
      const uint64_t spent = input + 1 + (random() % allowance.output);
      used += spent;
      ASSERT_EQ(meter.settle(allowance.reserved, {spent}), nullptr);
    }
    ASSERT_LE(used, limits.tokens.value());
    ASSERT_GT(used + 5001, limits.tokens.value());
  }
}

class Screen : public testing::Test {
 protected:
  std::string masked(const Value& request) {
    return to_json(
        scanner_.masked(request, [&](std::string_view) { ++reports_; }).value_or(request));
  }

  gateway::SecretScanner scanner_{{"own-secret"}, "placeholder"};
  int reports_ = 0;
  const std::string token_ = "sk-" + std::string(48, 'q');
};

TEST_F(Screen, EverySecretIsMaskedEachTimeAndReportedOnce) {
  const Value request = Value::Array{"fine", format("a {0} b own-secret c {0}", token_)};
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_EQ(masked(request),
              R"(["fine","a [a model provider's key, masked by Stockade] b [one of the task's )"
              R"(secrets, masked by Stockade] c [a model provider's key, masked by Stockade]"])");
  EXPECT_EQ(reports_, 2);
  EXPECT_FALSE(contains(masked("aws_secret_access_key = " + std::string(40, 'w')), "ww"));
  EXPECT_FALSE(contains(masked(Object{{token_, 1}}), token_));
}

TEST_F(Screen, APrivateKeyIsMaskedToItsEnd) {
  const std::string line(64, 'K');
  for (const char* gap : {"\n", "\\n", "\r\n    12\t", "\\n\"\n  \"", "\nkey.txt:2:", "\n# "}) {
    const std::string key =
        format("-----BEGIN RSA PRIVATE KEY-----{0}{1}{0}{1}{0}{1}{0}", gap, line);
    EXPECT_EQ(masked(format("a {}KK==\n-----END RSA PRIVATE KEY----- b", key)),
              R"("a [a private key, masked by Stockade] b")");
    const std::string cut = masked(key + "and so on");
    EXPECT_TRUE(!contains(cut, "KK") && contains(cut, "and so on")) << cut;
  }
  EXPECT_FALSE(contains(masked(format("{0}\n{0}\nKK==\n-----END PRIVATE KEY-----", line)), "KK"));
  for (const char* text :
       {"if line == '-----BEGIN PRIVATE KEY-----':\n  pass", "-----END PRIVATE KEY-----"})
    EXPECT_EQ(masked(text), to_json(text));
}

TEST_F(Screen, WhatAProviderSignedOrEncryptedIsLeftAlone) {
  for (const Value& part :
       Value::Array{Object{{"type", "reasoning"}, {"encrypted_content", token_}},
                    Object{{"type", "thinking"}, {"thinking", token_}, {"signature", token_}},
                    Object{{"type", "redacted_thinking"}, {"data", token_}},
                    Object{{"google", Object{{"thought_signature", token_}}}},
                    Object{{"type", "base64"}, {"data", token_}}})
    EXPECT_EQ(masked(part), to_json(part));
  EXPECT_EQ(reports_, 0);
  EXPECT_FALSE(contains(
      masked(Object{{"type", "tool_use"}, {"input", Object{{"signature", token_}}}}), token_));
  EXPECT_FALSE(contains(masked(Object{{"type", "text"}, {"data", token_}}), token_));
}

}  // namespace
}  // namespace stockade::test
