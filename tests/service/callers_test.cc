// Who may do what through the service.

#include <sys/stat.h>
#include <algorithm>
#include "base/json.h"
#include "base/text.h"
#include "tests/support/served.h"

namespace stockade::test {
namespace {

using Callers = Served;
using RootCallers = Served;

TEST_F(Callers, ATokenIsNeededIsKeptHashedAndCanBeWithdrawn) {
  configure("[callers.a]");
  const Words a = as("a");
  const Words wrong = {"--oauth2-bearer", "stockade-0"};
  EXPECT_TRUE(answered(call("GET /healthz", "", wrong), 200));
  for (const char* path : {"/v1/tasks", "/metrics", "/v1/openapi.json", "/mcp", "/nothing"})
    EXPECT_TRUE(answered(call(format("GET {}", path), "", wrong), 401, "cure")) << path;
  EXPECT_TRUE(contains(host(format("curl -s {}/v1/tasks", url_)), "there is no token"));
  EXPECT_TRUE(answered(call("GET /v1/caller", "", a), 200, "\"a\""));
  EXPECT_EQ(try_host(format("grep -rs {0} ../state || find ../state | grep {0}", a[1])).out, "");
  EXPECT_EQ(stockade({"token", "withdraw", "a"}).code, 0);
  EXPECT_TRUE(answered(call("GET /v1/caller", "", a), 401));
}

TEST_F(Callers, NoneCanSeeStopOrUseAnothersTask) {
  configure("[callers.a]\n[callers.b]\nscopes = ['run', 'read', 'approve']");
  const Words a = as("a");
  const Words b = as("b");
  const Words key = {"-H", "Idempotency-Key: k"};
  const std::string volume = "{'policy': {'files': {'volumes': ['v:/v']}}}";
  const std::string id = create(volume, a + key);
  await(id, "started", a);
  const std::vector<std::pair<std::string, std::string>> routes = {
      {"GET {}", ""},
      {"PUT {}/files?path=/v/a", "a"},
      {"GET {}/files?path=/v/a", ""},
      {"POST {}/exec", "{'command': ['true']}"},
      {"GET {}/output", ""},
      {"GET {}/diff", ""},
      {"GET {}/audit", ""},
      {"GET {}/report", ""},
      {"GET {}/requests", ""},
      {"POST {}/cancel", ""},
      {"GET {}/events", ""},
      {"DELETE {}", ""}};
  for (auto [route, body] : routes) {
    route.replace(route.find("{}"), 2, "/v1/tasks/" + id);
    EXPECT_TRUE(answered(call(route, body, b), 404, "no task")) << route;
    EXPECT_TRUE(answered(call("GET /v1/tasks", "", b), 200, "\"tasks\":[]"));
    EXPECT_TRUE(answered(call(route, body, a), 200)) << route;
  }
  const std::string other = create(volume, b + key);
  await(other, "started", b);
  EXPECT_TRUE(answered(call(format("GET /v1/tasks/{}/files?path=/v", other), "", b), 200,
                       "\"entries\":[]"));
}

TEST_F(Callers, EachHasOnlyWhatItWasGiven) {
  configure(
      format("[credentials.forge]\nfrom_env = 'SERVICE_KEY'\nhosts = "
             "['forge.test']\n[callers.poor]\nlimits.time = 60\n"
             "[callers.rich]\nproviders = ['local']\ncredentials = ['forge']\nallow = "
             "['*.test']\nwritable = ['{}']",
             outside_));
  const Words poor = as("poor");
  const Words rich = as("rich");
  host("chmod 777 ../outside; ln -s ../workspace ../outside/link");
  const auto with = [&](const std::string& policy, const Words& caller) {
    return call("POST /v1/tasks", format("{{'command': ['true'], 'policy': {{{}}}}}", policy),
                caller);
  };
  for (const std::string& policy :
       Words{"'providers': ['local']", "'credentials': ['forge']",
             "'network': {'allow': ['api.test']}", "'limits': {'time': 61}",
             format("'files': {{'read': ['{}']}}", outside_),
             format("'files': {{'write': ['{}']}}", outside_)}) {
    EXPECT_TRUE(answered(with(policy, poor), 403, "may not have")) << policy;
    EXPECT_TRUE(answered(with(policy, rich), 202)) << policy;
  }
  for (const std::string& policy : Words{
           "'providers': ['other']", "'network': {'allow': ['localhost:80']}",
           "'network': {'hosts': {'api.test': '127.0.0.1'}}", "'network': {'publish': ['8080:80']}",
           "'process': {'pass_env': ['SERVICE_KEY']}", "'process': {'nested': true}",
           "'process': {'allow_syscalls': ['keyctl']}", "'audit': {'level': 'basic'}",
           "'limits': {'memory': 'none'}", format("'files': {{'read': ['{}/link']}}", outside_),
           format("'files': {{'workspace': '{}/..'}}", outside_)})
    EXPECT_TRUE(answered(with(policy, rich), 403, "may not have")) << policy;
  EXPECT_TRUE(answered(with(format("'extends': ['{}/config.toml']", state_), rich), 422,
                       "no shipped policy"));
}

TEST_F(Callers, ScopesAreApart) {
  configure(
      "[callers.author]\nproviders = ['local']\n[callers.watcher]\nscopes = "
      "['read']\n[callers.stranger]\n"
      "[callers.approver]\nscopes = ['approve']\nproviders = ['local']");
  const Words author = as("author");
  const Words stranger = as("stranger");
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{}", as("watcher")), 403, "scope run"));
  const std::string revision = "/v1/revisions/" + save("tools = ['wait']", "", author);
  EXPECT_TRUE(answered(call("PUT " + revision + "/approval", "", author), 403, "scope approve"));
  EXPECT_TRUE(answered(call("GET " + revision, "", stranger), 404));
  EXPECT_TRUE(answered(
      call("PUT /v1/harnesses/trial/draft", "{'expected_version': 1, 'files': {}}", stranger), 403,
      "another"));
  EXPECT_TRUE(answered(call("PUT " + revision + "/approval", "", as("approver")), 200));

  script(R"({"calls": [["wait", {}]]})");
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{'harness': 'trial', 'input': 'Go.'}", stranger),
                       403, "provider local"));
  const std::string id = create("{'harness': 'trial', 'input': 'Go.'}", author);
  await(id, "started");
  EXPECT_TRUE(answered(call(format("POST /v1/tasks/{}/exec", id), "{'command': ['true']}", author),
                       403, "approved"));
  EXPECT_TRUE(
      answered(call(format("PUT /v1/tasks/{}/files?path=a", id), "a", author), 403, "approved"));
}

TEST_F(Callers, ACallersApprovalCountsOnlyForCallersAndCannotUndoTheOperators) {
  configure(
      "[callers.a]\nscopes = ['run', 'read', 'approve', 'operate']\nproviders = ['local']\nallow = "
      "['*.test']");
  const Words a = as("a");
  const auto approval = [](const std::string& digest) {
    return format(" /v1/revisions/{}/approval", digest);
  };
  const auto runs = [&](const Words& caller) {
    return call("POST /v1/tasks", "{'harness': 'trial', 'input': 'Go.'}", caller);
  };
  const std::string first = save("", "network.allow = ['api.test']", a);
  const std::string second = save("instructions = 'Second.'", "", a);
  EXPECT_TRUE(
      answered(call("PUT" + approval(save("", "network.allow = ['example.org']", a)), "", a), 403,
               "example.org"));
  EXPECT_TRUE(answered(call("PUT" + approval(first), "", a), 200));
  EXPECT_TRUE(answered(runs(a), 202, first));
  EXPECT_TRUE(answered(runs({}), 409, "does not count"));

  EXPECT_TRUE(answered(call("PUT" + approval(second)), 200));
  EXPECT_TRUE(answered(call("PUT" + approval(first), "", a), 403, "operator"));
  EXPECT_TRUE(answered(call("DELETE" + approval(second), "", a), 403, "operator"));
  EXPECT_TRUE(answered(runs(a), 202, second));
  EXPECT_TRUE(answered(call("DELETE" + approval(second)), 200));
  EXPECT_TRUE(answered(runs(a), 409));
  for (const Value& task : Value::Array(call("GET /v1/tasks").json()["tasks"].items()))
    call(format("POST /v1/tasks/{}/cancel", task["id"].text()));
}

TEST_F(Callers, WhoCannotReadAHarnessSeesOfItsChecksWhatItsAgentDoes) {
  configure("[callers.a]\nproviders = ['local']");
  const Words a = as("a");
  call(format("PUT /v1/revisions/{}/approval",
              save("", "", {},
                   "retries = 0\n[[checks]]\ncommand = 'echo canary; false'\nfeedback = false")));
  script(kDone);
  const std::string id = create("{'harness': 'trial', 'input': 'Go.'}", a);
  EXPECT_EQ(await(id, "ended", a)["checks"].items().at(0)["name"].text(), "check 1");
  for (const std::string& route : Words{"", "/" + id, "/" + id + "/events", "/" + id + "/report"}) {
    EXPECT_TRUE(answered(call("GET /v1/tasks" + route), 200, "canary")) << route;
    const Reply seen = call("GET /v1/tasks" + route, "", a);
    EXPECT_TRUE(answered(seen, 200, "verify_failed")) << route;
    EXPECT_FALSE(contains(seen.text, "canary")) << route;
  }
}

TEST_F(Callers, NoneTakesAllTheRoomToRun) {
  configure("[service]\nconcurrency = 2\n[callers.a]\n[callers.b]");
  const Words a = as("a");
  await(create("{}", a), "started");
  const std::string second = create("{}", a);
  EXPECT_EQ(await(create("{'command': ['true']}", as("b")))["status"].text(), "exited");
  const std::string task = "/v1/tasks/" + second;
  EXPECT_TRUE(answered(call("POST " + task + "/cancel", "", a), 200, "before it started"));
  EXPECT_TRUE(answered(call("GET " + task + "/output", "", a), 200));
  EXPECT_TRUE(answered(call("DELETE " + task, "", a), 200));
  EXPECT_TRUE(answered(call("GET " + task, "", a), 404));
}

TEST_F(Callers, AForkIsOfOnesOwnTaskAndWithinWhatOneHasNow) {
  configure("[callers.b]\n[callers.a]\nallow = ['api.test']");
  const Words a = as("a");
  const std::string parent = create(
      "{'command': ['sh', '-c', 'echo kept >f'], 'policy': {'network': {'allow': ['api.test']}}}",
      a);
  await(parent);
  const std::string fork = format("{{'fork': '{}', 'command': ['cat', 'f']}}", parent);
  EXPECT_TRUE(answered(call("POST /v1/tasks", fork, as("b")), 404));
  const std::string child = create(fork, a);
  EXPECT_EQ(await(child)["parent"].text(), parent);
  EXPECT_EQ(call(format("GET /v1/tasks/{}/output", child), "", a).text, "kept\n");
  host("sed -i /api.test/d ../state/config.toml");
  EXPECT_TRUE(answered(call("POST /v1/tasks", fork, a), 403, "api.test"));
}

TEST_F(RootCallers, AHarnessRunsThoughItsFolderIsOutOfTheCallersReach) {
  configure("[callers.a]\nproviders = ['local']");
  define(kShell);
  host(
      "mkdir -m 700 ../shut; mv ../harness ../shut; S=${S% run}; $S approve ../shut/harness "
      "--digest $($S digest ../shut/harness)");
  script(kDone);
  EXPECT_EQ(await(create("{'harness': 'trial', 'input': 'Go.'}", as("a")))["status"].text(),
            "success");
}

TEST_F(Callers, NoTaskReachesTheService) {
  const std::string token = as("operator")[1];
  const std::string port = url_.substr(url_.rfind(':') + 1);
  const std::string fetch =
      format("curl -s --oauth2-bearer {} localhost:{}/v1/caller", token, port);
  EXPECT_TRUE(contains(host(fetch), "operator"));
  EXPECT_FALSE(contains(run({"--allow", "localhost:" + port}, fetch).out, "operator"));
  EXPECT_FALSE(contains(run({"--allow", "api.test:*", "--host", "api.test=127.0.0.1"},
                            format("{} --connect-to ::api.test:", fetch))
                            .out,
                        "operator"));

  start_service({"--socket", outside_ + "/socket"});
  EXPECT_TRUE(contains(
      run({"--write", socket_},
          format("curl -s --oauth2-bearer {} --unix-socket {} x/v1/caller", token, socket_))
          .out,
      "not for a task"));
}

TEST_F(RootCallers, AnOrdinaryUserGetsRootsConfinementAndNoneOfItsAccess) {
  start_service({"--socket", outside_ + "/socket"});
  const auto as_user = [&](const std::string& path, std::string body) {
    std::ranges::replace(body, '\'', '"');
    return host(format(
        "setpriv --reuid {0} --regid {0} --clear-groups curl -s --unix-socket {1} 'x/v1/{2}' {3}",
        kTestUser, socket_, path, body.empty() ? "" : "-d " + shell_quoted(body)));
  };
  EXPECT_TRUE(contains(as_user("caller", ""), "no caller has the user"));
  configure(format("[callers.ann]\nuser = {}\npaths = ['{}']\nwritable = ['{}']", kTestUser,
                   outside_, workspace_));
  host(
      format("chown {} .; echo canary >../outside/secret; chmod 600 ../outside/secret; cp -p "
             "../outside/secret .; mkdir -m 700 ../outside/shut",
             kTestUser));

  const Value made = parse_json(
      as_user("tasks", format("{{'workspace': '{0}', 'policy': {{'files': {{'read': ['{1}']}}, "
                              "'process': {{'user': 'root'}}}}, "
                              "'command': ['sh', '-c', 'cat secret {1}/secret; env; touch made']}}",
                              workspace_, outside_)),
      "a task");
  const std::string task = "tasks/" + made["id"].text();
  EXPECT_TRUE(contains(as_user(task + "?wait=100", ""), R"("identity":"distinct")"));
  const std::string output = as_user(task + "/output", "");
  EXPECT_TRUE(contains(output, "PATH="));
  for (const std::string& text : {output, as_user(task + "/files?path=secret", ""),
                                  as_user(format("{}/files?path={}/secret", task, outside_), "")})
    EXPECT_FALSE(contains(text, "canary") || contains(text, "dummy-key")) << text;
  as_user(task + "/apply", "{}");
  EXPECT_EQ(host("stat -c %u made"), format("{}\n", kTestUser));
}

TEST_F(RootCallers, WhatParsesTheTrafficHasNoPrivilege) {
  const std::vector<pid_t> children = children_of(service_->pid());
  const auto front = std::ranges::find(children, "stockade-servic", name_of);
  ASSERT_NE(front, children.end());
  EXPECT_FALSE(status_field(*front, "Uid").starts_with('0'));
  EXPECT_EQ(status_field(*front, "CapPrm"), "0000000000000000");
  EXPECT_EQ(status_field(*front, "Seccomp"), "2");
  EXPECT_EQ(read_file(AT_FDCWD, format("/proc/{}/environ", *front)), "");
}

}  // namespace
}  // namespace stockade::test
