#include "tests/support/served.h"

#include <algorithm>
#include <csignal>
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::test {

Value Reply::json() const {
  return parse_json(text, text);
}

testing::AssertionResult answered(const Reply& reply, int status, const std::string& part) {
  if (reply.status == status) return contains(reply.text, part);
  return testing::AssertionFailure()
         << "expected " << status << ", got " << reply.status << ": " << reply.text;
}

void Served::SetUp() {
  HarnessFixture::SetUp();
  environment_.emplace_back("SERVICE_KEY=dummy-key-of-the-service");
  start_service();
}

void Served::TearDown() {
  service_.reset();
  for (const Value& task : Value::Array(report({"ps"})["tasks"].items()))
    stockade({"cancel", task["id"].text()});
  HarnessFixture::TearDown();
}

void Served::start_service(const Words& flags) {
  Words line = run_line(Words{"--json"} + flags);
  line[1] = "serve";
  service_.reset();
  service_ = std::make_unique<Child>(launch(line));
  const Value where = parse_json(service_->await_output("\n"), "where it serves");
  socket_ = where["socket"].text();
  url_ = where["url"].is_null() ? "" : where["url"].text();
}

void Served::configure(const std::string& more) const {
  write("../state/config.toml", read_file(AT_FDCWD, state_ + "/config.toml") + more + "\n");
}

Words Served::as(const std::string& caller) const {
  return {"--oauth2-bearer", report({"token", caller})["token"].text()};
}

Reply Served::call(const std::string& request, std::string body, const Words& options) const {
  const std::vector<std::string_view> words = split(request, ' ');
  const bool has_token = std::ranges::count(options, "--oauth2-bearer") > 0;
  Words line = Words{"curl", "-s", "-w", "%{http_code}", "-X", std::string(words.at(0))} + options +
               (has_token ? Words{url_} : Words{"--unix-socket", socket_, "http://localhost"});
  line.back() += words.at(1);
  std::ranges::replace(body, '\'', '"');
  if (!body.empty()) line = line + Words{"--data-binary", "@-"};
  const std::string out = Child(launch(line)).finish(body).out;
  return {std::stoi(out.substr(out.size() - 3)), out.substr(0, out.size() - 3)};
}

std::string Served::create(const std::string& body, const Words& options) const {
  const Reply reply = call("POST /v1/tasks", body, options);
  if (reply.status != 202) throw Error("a task was not accepted: " + reply.text);
  return reply.json()["id"].text();
}

Value Served::await(const std::string& id, const char* until, const Words& options) const {
  return call(format("GET /v1/tasks/{}?wait=100&until={}", id, until), "", options).json();
}

std::string Served::save(const std::string& agent, const std::string& policy, const Words& options,
                         const std::string& acceptance) const {
  const Reply old = call("GET /v1/harnesses/trial/draft", "", options);
  const int64_t version = old.status == 200 ? old.json()["version"].integer() : 0;
  std::string draft = to_json(Object{
      {"expected_version", version},
      {"files",
       Object{{"agent.toml", "name = 'trial'\nprovider = 'local'\nmodel = 'small'\n" + agent},
              {"policy.toml", policy},
              {"acceptance.toml", acceptance}}}});
  for (size_t quote = 0; (quote = draft.find('\'')) != std::string::npos;)
    draft.replace(quote, 1, "\\u0027");
  EXPECT_TRUE(answered(call("PUT /v1/harnesses/trial/draft", draft, options), 200));
  const Reply saved = call("POST /v1/harnesses/trial/revisions",
                           format("{{'expected_version': {}}}", version + 1), options);
  if (saved.status != 201) throw Error("a revision was not saved: " + saved.text);
  return saved.json()["digest"].text();
}

Outcome Served::node(const std::string& script, const Words& arguments) const {
  Launch client =
      launch(Words{"node", format("{}/tests/clients/{}", world().sources, script)} + arguments);
  client.environment =
      client.environment +
      Words{format("NODE_PATH={}/.cache/programs/mcp/node_modules", world().sources), "URL=" + url_,
            "TOKEN=" + as("operator")[1], "STOCKADE=" + world().stockade()};
  return Child(client).finish();
}

}  // namespace stockade::test
