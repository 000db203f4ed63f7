#include "tests/support/harness_fixture.h"

#include <algorithm>
#include "base/json.h"
#include "base/text.h"

namespace stockade::test {
namespace {

Value::Array lines_in(const std::string& text) {
  Value::Array lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(parse_json(line, "a line"));
  return lines;
}

}  // namespace

void HarnessFixture::SetUp() {
  actor_ = std::make_unique<Child>(
      launch({"python3", "-B", world().sources + "/tests/servers/actor.py", outside_}));
  port_ = trim(actor_->await_output("\n"));
  write("../state/config.toml",
        format("[providers.local]\napi = 'openai'\nbase_url = 'http://localhost:{0}/v1'\n{1}\n"
               "[providers.other]\napi = 'anthropic'\nbase_url = 'http://localhost:{0}'\n{1}\n",
               port_, "models.small = {input = 1, output = 2}"));
}

void HarnessFixture::TearDown() {
  actor_.reset();
  Scratch::TearDown();
}

void HarnessFixture::define(const std::string& agent, const std::string& acceptance) const {
  add_file("agent.toml",
           format("name = 'trial'\nprovider = '{}'\nmodel = 'small'\n{}\n", provider_, agent));
  add_file("acceptance.toml", acceptance);
}

void HarnessFixture::add_file(const std::string& path, const std::string& text) const {
  write("../harness/" + path, text);
}

void HarnessFixture::approve() const {
  host(format("{0} approve {1} --digest $({0} digest {1})", world().stockade(), harness_));
}

void HarnessFixture::script(const std::string& steps) const {
  write("../outside/script.json", "[" + steps + "]");
  write("../outside/asked.jsonl", "");
}

Outcome HarnessFixture::to_verdict(const Words& arguments) const {
  const std::string file = outside_ + "/verdict.json";
  Outcome outcome = stockade(arguments + Words{"--result", file});
  outcome.result = parse_json(read_file(AT_FDCWD, file), file);
  return outcome;
}

Outcome HarnessFixture::run_harness(const Words& flags) const {
  const Words line = run_line(Words{"--time", "100", harness_} + flags);
  const bool has_input =
      std::ranges::count(flags, "--input") + std::ranges::count(flags, "--input-file") > 0;
  return to_verdict(Words(line.begin() + 1, line.end()) +
                    (has_input ? Words() : Words{"--input", "Do the job."}));
}

Outcome HarnessFixture::play(const std::string& steps, const Words& flags) const {
  script(steps.empty() ? kDone : steps + "," + kDone);
  return run_harness(flags);
}

std::string HarnessFixture::detach_harness(const Words& flags) const {
  return detach(Words{"--time", "100", harness_, "--input", "Do the job."} + flags);
}

bool HarnessFixture::comes_to(const std::string& id, const std::string& status) const {
  return eventually([&] { return report({"show", id})["status"].text() == status; });
}

Value::Array HarnessFixture::asked() const {
  const std::string text = read_file(AT_FDCWD, outside_ + "/asked.jsonl");
  return lines_in(text.substr(0, text.rfind('\n') + 1));
}

std::string HarnessFixture::heard(size_t turn) const {
  const Value request = asked().at(turn);
  std::string text;
  for (const Value& message : request["messages"].items()) {
    const Value& content = message["content"];
    text += (content.is<std::string>() ? content.text() : to_json(content)) + "\n";
    if (message["role"].text() == "assistant") text.clear();
  }
  return text;
}

Value::Array HarnessFixture::entries(const std::string& kind, const std::string& task) const {
  Value::Array found;
  for (const Value& event : lines_in(record_file("journal.jsonl", task))) {
    if (event["type"].text() == "agent" && event["entry"]["kind"].text() == kind)
      found.push_back(event["entry"]);
  }
  return found;
}

std::string HarnessFixture::record_file(const std::string& name, const std::string& task) const {
  return read_file(AT_FDCWD,
                   format("{}/tasks/{}/{}", records(), report({"show", task})["id"].text(), name));
}

testing::AssertionResult ended_as(const Outcome& outcome, const std::string& status) {
  if (outcome.status() == status) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected " << status << ", got " << outcome;
}

}  // namespace stockade::test
