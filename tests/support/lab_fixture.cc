#include "tests/support/lab_fixture.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"

namespace stockade::test {

void LabFixture::SetUp() {
  pupil_ = std::make_unique<Child>(
      launch({"python3", "-B", world().sources + "/tests/servers/pupil.py", outside_}));
  const std::vector<std::string_view> ports = split(trim(pupil_->await_output("\n")), ' ');
  page_port_ = ports.at(1);
  write("../outside/asked.jsonl", "");
  write("../state/config.toml",
        format("[providers.local]\napi = 'openai'\nbase_url = 'http://localhost:{}/v1'\n"
               "models.small = {{input = 0, output = 1000, max_output = 10}}\n",
               ports.at(0)));
  define(harness_, "rate=0.5");
}

void LabFixture::TearDown() {
  pupil_.reset();
  Scratch::TearDown();
}

void LabFixture::define(const std::string& folder, const std::string& instructions,
                        const std::string& more) const {
  write(
      folder + "/agent.toml",
      format(
          "name = 'pupil'\nprovider = 'local'\nmodel = 'small'\ninstructions = '{}' # Tuned.\n{}\n",
          instructions, more));
  write(folder + "/acceptance.toml", "[[checks]]\nmatches = 'right'\n");
}

void LabFixture::write_cases(const std::string& name, const std::string& lead, int count) const {
  std::string text;
  for (int number = 1; number <= count; ++number)
    text += to_json(Object{{"input", format("{} {}", lead, number)}}) + "\n";
  write(name + ".jsonl", text);
}

Words LabFixture::line(const Words& arguments) const {
  return Words{world().stockade()} + arguments +
         Words{"--json", "--confinement", world().has_budgets ? "require" : "auto"};
}

Outcome LabFixture::lab(const Words& arguments) const {
  Outcome outcome = Child(launch(line(arguments))).finish();
  if (!outcome.out.empty()) outcome.result = parse_json(outcome.out, "the report");
  return outcome;
}

std::string LabFixture::asked(const std::string& pattern) const {
  return try_host(format("grep {} ../outside/asked.jsonl", shell_quoted(pattern))).out;
}

int64_t LabFixture::requests(const std::string& pattern) const {
  return std::ranges::count(asked(pattern), '\n');
}

testing::AssertionResult said(const Outcome& outcome, int code, const Words& parts) {
  const auto has = [&](const std::string& part) {
    return outcome.err.find(part) != std::string::npos;
  };
  if (outcome.code == code && std::ranges::all_of(parts, has)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "expected " << code << " and " << join(parts, ", ") << ", got " << outcome;
}

}  // namespace stockade::test
