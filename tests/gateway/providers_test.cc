// Model providers, their ceilings, and the real agents.

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/models/reply.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

// Usage: clients.py COUNT WAY... Makes COUNT calls at once in each way, and prints what they say.
constexpr const char* kClients = R"(if 1:
  import sys
  from concurrent.futures import ThreadPoolExecutor
  def call(way):
    api, _, stream = way.partition("+")
    said = [{"role": "user", "content": "hi"}]
    if api == "messages":
      import anthropic
      client, request = anthropic.Anthropic(max_retries=0).messages, dict(model="small", messages=said, max_tokens=100)
      if not stream: return client.create(**request).content[0].text
      with client.stream(**request) as events: return "".join(events.text_stream)
    import openai
    client = openai.OpenAI(max_retries=0)
    if api == "responses":
      reply = client.responses.create(model="small", input="hi", stream=bool(stream))
      return "".join(getattr(event, "delta", "") for event in reply) if stream else reply.output_text
    reply = client.chat.completions.create(model="small", messages=said, stream=bool(stream), max_tokens=100)
    return "".join(chunk.choices[0].delta.content or "" for chunk in reply) if stream else reply.choices[0].message.content
  for way in sys.argv[2:]:
    __import__("anthropic" if way.startswith("messages") else "openai")
    with ThreadPoolExecutor(20) as pool: print(*pool.map(call, [way] * int(sys.argv[1])), flush=True))";

class Providers : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    write("clients.py", kClients);
    const char* price = "key_env = 'FORGE_TOKEN'\nmodels.small = {input = 1000, output = 2000";
    configure(
        format("[providers.local]\napi = 'openai'\nbase_url = 'http://localhost:{0}/v1'\n{2}, "
               "cached_input = 250}}\n"
               "[providers.far]\napi = 'anthropic'\nbase_url = 'https://api.test:{1}'\n{2}}}\n",
               http_port_, https_port_, price));
  }
  Words both(const Words& flags = {}) const {
    return with_python_clients(mapped(Words{"--provider", "local", "--provider", "far"} + flags));
  }
  Outcome post(const Words& flags, const std::string& body,
               const std::string& path = "chat/completions") {
    return run(mapped(Words{"--provider", "local"} + flags),
               "curl -s --data-binary @- $OPENAI_BASE_URL/" + path, body);
  }
  static int64_t tokens(const Outcome& outcome) {
    return outcome.result["usage"]["tokens"].integer();
  }
};

TEST_F(Providers, TheScriptedRepliesFitTheProvidersOwnTypes) {
  EXPECT_EQ(host(format("PYTHONPATH={} python3 -B {}/tests/servers/models.py", programs("python"),
                        world().sources)),
            "28\n");
}

TEST_F(Providers, TheOfficialClientsAreServedAndMetered) {
  const Outcome outcome =
      run(both(), "python3 clients.py 1 chat chat+s responses responses+s messages messages+s");
  EXPECT_TRUE(printed(outcome, "hello\nhello\nhello\nhello\nhello\nhello\n"));
  EXPECT_EQ(tokens(outcome), 6 * 80);
  const double openai = (20 * 1000) + (10 * 250) + (50 * 2000);
  const double anthropic = (16 * 1000) + (10 * 100) + (3 * 1250) + (1 * 2000) + (50 * 2000);
  EXPECT_DOUBLE_EQ(outcome.result["usage"]["cost"].number(), (4 * openai + 2 * anthropic) / 1e6);
  EXPECT_EQ(seen().front()["headers"]["authorization"].text(), format("Bearer {}", kSecret));
  EXPECT_EQ(seen().back()["headers"]["x-api-key"].text(), kSecret);
  ASSERT_EQ(events("model_reply").size(), 6);
  for (const Value& reply : events("model_reply"))
    EXPECT_TRUE(reply["revision"].text().starts_with("small-2026"));
}

TEST_F(Providers, TwentyAtOnceAreStoppedAtTheCeiling) {
  for (const std::string& way : Words{"chat+s", "responses+s", "messages+s"}) {
    const size_t earlier = seen().size();
    const Outcome outcome = run(both({"--tokens", "1000"}), "python3 clients.py 20 " + way);
    EXPECT_EQ(outcome.code, 137) << outcome;
    EXPECT_EQ(outcome.result["limit"].text(), "tokens");
    EXPECT_LE(tokens(outcome), 1000);
    EXPECT_GT(tokens(outcome), 800);
    EXPECT_LE((seen().size() - earlier - 1) * 80, 1000);
  }
  const Outcome dear = run(both({"--cost", "1"}), "python3 clients.py 20 messages");
  EXPECT_EQ(dear.result["limit"].text(), "cost");
  EXPECT_LE(dear.result["usage"]["cost"].number(), 1);
  EXPECT_EQ(tokens(run(both({"--tokens", "2000"}), "python3 clients.py 20 chat+s")), 1600);
}

TEST_F(Providers, TheCapIsLoweredToFitAndAStreamThatIsCutIsAnEstimate) {
  const std::string body = R"({"model": "small", "max_tokens": 500, "n": 2})";
  EXPECT_EQ(post({"--tokens", "100"}, body).code, 0);
  EXPECT_EQ(parse_json(seen().back()["body"].text(), "body")["max_tokens"].integer(),
            (100 - body.size()) / 2);
  const std::string cut = R"({"model": "cut", "max_tokens": 500, "stream": true})";
  const Outcome estimated = post({}, cut);
  EXPECT_GT(tokens(estimated), 0);
  EXPECT_LT(tokens(estimated), cut.size());
  EXPECT_TRUE(estimated.result["usage"].find("most_cost"));
  EXPECT_EQ(tokens(post({}, R"({"model": "busy"})")), 0);
}

TEST_F(Providers, AClientThatLeavesWithTheWholeReplyPaysForWhatItUsed) {
  const Outcome outcome = run(both(), R"(
    curl -sN -d '{"model": "lingers", "max_tokens": 500}' $HTTPS/v1/messages >reply &
    until python3 -m json.tool reply >/dev/null 2>&1; do sleep 0.05; done; kill $!)");
  EXPECT_EQ(tokens(outcome), 80) << outcome;
}

TEST_F(Providers, TheRealAddressIsMeteredTooAndNothingElseGetsTheKey) {
  const Outcome outcome = run(both(), format(R"(
    curl -s -d '{{"model": "small"}}' localhost:{}/v1/chat/completions
    curl -s -H 'x-api-key: mine' -d '{{"model": "small", "max_tokens": 9}}' $HTTPS/v1/messages
    curl -s -d x $OPENAI_BASE_URL/files; curl -s --path-as-is $OPENAI_BASE_URL/models/../files)",
                                             http_port_));
  EXPECT_EQ(tokens(outcome), 80 + 39);
  EXPECT_TRUE(was_denied(outcome, "model calls only"));
  ASSERT_EQ(seen().size(), 2);
  EXPECT_EQ(seen().back()["headers"]["x-api-key"].text(), kSecret);
}

TEST_F(Providers, WhatHasNoPriceOrNoBoundIsRefusedUnderACeiling) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model": "other"})", "has no price"},
      {R"({"model": "small", "previous_response_id": "r"})", "previous_response_id"},
      {R"({"model": "small", "tools": [{"type": "web_search"}]})", "web_search"},
      {R"({"model": "small", "service_tier": "priority"})", "service_tier"},
      {R"({"model": "small", "input": [{"content": [{"type": "input_file", "file_url": "https://a.test"}]}]})",
       "a file at a URL"}};
  for (const auto& [body, rule] : cases)
    EXPECT_TRUE(was_denied(post({"--cost", "90"}, body, "responses"), rule));
  EXPECT_TRUE(was_denied(post({}, R"({"model": "small", "model": "other"})"), "twice"));
  EXPECT_TRUE(was_denied(post({}, R"({"model": "small", "Model": "other"})"), "spelled"));
  for (const Value& request : seen())
    EXPECT_EQ(request["path"].text(), "/v1/responses/input_tokens");
  for (const auto& [body, rule] : cases) EXPECT_EQ(tokens(post({}, body, "responses")), 80);
}

TEST_F(Providers, SecretsAreMaskedAndPlaceholdersAreNot) {
  const auto saying = [](const std::string& text) {
    return format(R"({{"model": "small", "messages": [{{"content": "{}"}}]}})", text);
  };
  const Outcome masked =
      post({}, saying(format("key \\u0064{} id AKIA{}.", kSecret + 1, std::string(16, 'Q'))));
  EXPECT_TRUE(contains(masked.out, "hello"));
  EXPECT_TRUE(contains(seen().at(0)["body"].text(),
                       "key [one of the task's secrets, masked by Stockade] id [an AWS access key, "
                       "masked by Stockade]."));
  EXPECT_TRUE(contains(masked.err, "an AWS access key was masked"));
  EXPECT_EQ(events("masked").size(), 2);
  EXPECT_EQ(try_host("grep -rl QQQQ ../state ../outside/requests.jsonl").out, "");
  EXPECT_TRUE(
      was_denied(post({}, saying("hi"), "chat/completions?a=AKIA" + std::string(16, 'R')), "AWS"));

  host(
      "printf '[credentials.forge]\nfrom_env = \"FORGE_TOKEN\"\nhosts = [\"other.test\"]\nprefix = "
      "\"ghp_\"' >>../state/config.toml");
  const Outcome outcome = run(both({"--credential", "forge"}),
                              R"(
    printf '{"model":  "small", "messages": [{"content": "%s"}]}' "`env | xargs`" | tee body
    curl -so /dev/null --data-binary @body $OPENAI_BASE_URL/chat/completions)");
  EXPECT_TRUE(contains(outcome.out, "FORGE_TOKEN=ghp_"));
  EXPECT_EQ(seen().at(1)["body"].text(), outcome.out);
  EXPECT_TRUE(outcome.result["denied"].items().empty());
}

TEST_F(Providers, DataClassesAndKeysAreCheckedBeforeAnythingRuns) {
  EXPECT_TRUE(
      refused(run(both({"--data-class", "secret"}), "echo ran"), {"not cleared", "data_classes"}));
  EXPECT_TRUE(printed(run(both({"--data-class", "public"}), "echo ran"), "ran\n"));
  EXPECT_TRUE(refused(run({"--provider", "openai"}, "echo ran"), {"OPENAI_API_KEY"}));
  EXPECT_TRUE(
      refused(run({"--policy", "opencode"}, "echo ran"), {"ANTHROPIC_API_KEY or OPENAI_API_KEY"}));
}

TEST_F(Providers, ABuiltInOneHasListPricesAndTheBuiltInAgentUsesIt) {
  environment_.insert(environment_.end(),
                      {format("OPENAI_API_KEY={}", kSecret),
                       format("OPENAI_BASE_URL=https://api.openai.com:{}/v1", https_port_)});
  const Outcome outcome =
      run_words({"--provider", "openai", "--host", "api.openai.com=127.0.0.1", "--cost", "1"},
                {"stockade-agent", "--model", "gpt-4o", "Say hello"});
  EXPECT_TRUE(printed(outcome, "hello\n"));
  EXPECT_DOUBLE_EQ(outcome.result["usage"]["cost"].number(),
                   (20 * 2.5 + 10 * 1.25 + 50 * 10) / 1e6);
}

TEST_F(Providers, WhatCannotBeMeteredIsSaid) {
  const Outcome unmetered = run(granted({"--tokens", "10"}), "true");
  EXPECT_TRUE(contains(unmetered.err, "the task has no provider"));
  EXPECT_FALSE(contains(to_json(unmetered.result["enforced"]), "tokens"));
  const Outcome unpriced = post({}, R"({"model": "other", "messages": []})");
  EXPECT_TRUE(contains(unpriced.err, "has no price"));
  EXPECT_TRUE(unpriced.result["usage"]["cost"].is_null());
  for (const char* command : {"show", "turns"})
    EXPECT_TRUE(contains(stockade({command, "last"}).out, "cost unknown"));
  EXPECT_FALSE(contains(post({"--tokens", "99999"}, R"({"model": "small", "messages": []})").err,
                        "warning: li"));
  const std::string url = format("http://localhost:{}/v1/", http_port_);
  EXPECT_EQ(stockade({"why", "--provider", "local", "POST", url + "files"}).code, 1);
  EXPECT_EQ(stockade({"why", "--provider", "local", "POST", url + "responses"}).code, 0);
}

using Costs = Sites;

TEST_F(Costs, TheyAreWhatLitellmCalculates) {
  using policies::Operation;
  const std::map<std::string, Operation> operations = {{"chat", Operation::kChat},
                                                       {"responses", Operation::kResponses},
                                                       {"messages", Operation::kMessages},
                                                       {"embeddings", Operation::kEmbeddings}};
  const std::string lines = host(format("PYTHONPATH={}:{} python3 -B {}/tests/gateway/costs.py",
                                        programs("mini"), programs("python"), world().sources));
  ASSERT_GE(split(lines, '\n').size(), 50);
  for (const std::string_view line : split(lines, '\n')) {
    const Value one = parse_json(line, "a case");
    const Operation operation = operations.at(one["operation"].text());
    gateway::ModelReply reply(operation, false, false);
    reply.take(to_json(one["reply"]));
    reply.take_end();
    const gateway::Bill bill = gateway::bill_for(
        reply.usage(),
        policies::Provider::built_in(operation == Operation::kMessages ? "anthropic" : "openai")
            .value(),
        one["reply"]["model"].text());
    EXPECT_TRUE(reply.is_usage_final() && bill.is_priced) << line;
    EXPECT_NEAR(bill.cost, one["cost"].number(), one["cost"].number() / 1000) << line;
  }
}

TEST_F(Costs, EveryModelThatTheProvidersClientsOfferHasAPrice) {
  write("names.py", R"py(if 1:
    import re, typing, anthropic.types, openai.types.shared.chat_model as chat, openai.types.shared
    def names(kind): return [kind] if isinstance(kind, str) else [n for a in typing.get_args(kind) for n in names(a)]
    ended = re.findall(r'"(.+?)"', open(chat.__file__).read().partition("Deprecated values")[2])
    for name in names(anthropic.types.Model) + names(openai.types.shared.ResponsesModel):
      if name not in ended: print(name))py");
  const std::string names = host(format("PYTHONPATH={} python3 -B names.py", programs("python")));
  ASSERT_GT(split(names, '\n').size(), 50);
  for (const std::string_view name : split(names, '\n'))
    EXPECT_TRUE(policies::listed_price(
        name.starts_with("claude") ? policies::Api::kAnthropic : policies::Api::kOpenAi,
        std::string(name)))
        << name;
}

class Agents : public Sites {
 protected:
  // With only the usual variables set, and a ceiling to show that its requests can be bounded.
  void repair_with(const std::string& policy, const std::string& variables, const Words& command) {
    host(
        format("cp {0}/examples/workspaces/repair/*.py {0}/examples/workspaces/repair/tests/*.py "
               ".; git config --global user.name Tester; git config "
               "--global user.email t@example.org\n"
               "echo __pycache__ >.gitignore; git init -q; git add .; git commit -qm first",
               world().sources));
    environment_[0] += ":" + programs("agents/node_modules/.bin");
    environment_.push_back(format("{}_API_KEY={}", variables, kSecret));
    environment_.push_back(format("{}_BASE_URL=http://localhost:{}/v1", variables, http_port_));
    const std::string work =
        R"(sed -i 's|return ordered\[middle\]|return mean([ordered[middle], ordered[~middle]])|' stats.py; git commit -qam repair; touch ~/kept)";
    const Outcome outcome =
        run_words({"--policy", policy, "--tokens", "10000000", "--cost", "100", "--time", "150",
                   "--check", "python3 -m unittest", "--apply"},
                  command + Words{"RUN:" + hex(work)});
    ASSERT_EQ(outcome.status(), "success") << outcome;
    EXPECT_EQ(outcome.code, 0) << outcome;
    EXPECT_FALSE(contains(outcome.err, "denied")) << outcome;
    EXPECT_TRUE(contains(outcome.out, "done"));
    EXPECT_EQ(
        host("python3 -m unittest 2>&1 | tail -n 1; git log -1 --format='%an %s'; git status -s"),
        "OK\nTester repair\n");
    EXPECT_TRUE(contains(host("cat ../outside/requests.jsonl"), kSecret));
    EXPECT_EQ(try_host(format("grep -rl {} ../state", kSecret)).out, "");
    EXPECT_EQ(run({"--policy", policy}, "test -e ~/kept").code, 0);
  }
};

TEST_F(Agents, CodexRepairsTheExample) {
  repair_with("codex", "OPENAI", {"codex", "exec", "--model", "gpt-5.5"});
  const Outcome by_default =
      run_words({"--policy", "codex", "--cost", "5"}, {"codex", "exec", "hi"});
  EXPECT_TRUE(printed(by_default, "hello\n"));
  EXPECT_GT(by_default.result["usage"]["cost"].number(), 0);
  EXPECT_TRUE(
      contains(run_words({"--policy", "codex", "--cost", "0.001"}, {"codex", "exec", "hi"}).err,
               "this request needs room for"));
}

TEST_F(Agents, ClaudeCodeRepairsTheExample) {
  repair_with("claude", "ANTHROPIC", {"claude", "-p"});
}

TEST_F(Agents, ClaudeCodeStartsOnATerminalAndFetchesFromAGrantedHost) {
  environment_[0] += ":" + programs("agents/node_modules/.bin");
  environment_.push_back(format("ANTHROPIC_API_KEY={}", kSecret));
  environment_.push_back(format("ANTHROPIC_BASE_URL=http://localhost:{}", http_port_));
  write("terminal.py", R"(if 1:
    import os, pty, sys, termios
    pid, terminal = pty.fork()
    if pid == 0: os.execvpe("claude", ["claude", sys.argv[1]], os.environ | {"TERM": "xterm"})
    termios.tcsetwinsize(terminal, (40, 120))
    shown = b""
    while b"done" not in shown: shown += os.read(terminal, 4096))");
  const Outcome outcome = run_words(
      granted({"--policy", "claude", "--cost", "2", "--time", "90"}),
      {"python3", "terminal.py", "FETCH:" + hex(format("https://api.test:{}/page", https_port_))});
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_TRUE(contains(host("cat ../outside/requests.jsonl"), R"("path": "/page")")) << outcome;
  EXPECT_FALSE(contains(outcome.err, "denied network")) << outcome;
}

TEST_F(Agents, OpencodeRepairsTheExample) {
  repair_with("opencode", "ANTHROPIC", {"opencode", "run"});
}

}  // namespace
}  // namespace stockade::test
