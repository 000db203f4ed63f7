// Tasks, through the service's routes.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/served.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

using Service = Served;

TEST_F(Service, ATaskIsMadeWatchedReviewedAndApplied) {
  write("a", "old\n");
  const std::string id =
      create(format("{{'workspace': '{}', 'command': ['sh', '-c', 'echo new >a; echo out; echo err "
                    ">&2'], 'checks': ['grep new a']}}",
                    workspace_));
  const std::string task = "/v1/tasks/" + id;
  EXPECT_EQ(await(id)["status"].text(), "success");
  EXPECT_EQ(call("GET " + task + "/output").text, "out\n");
  EXPECT_EQ(call("GET " + task + "/output?stream=stderr&offset=-2").text, "r\n");
  EXPECT_EQ(call("GET " + task + "/files?path=a").text, "new\n");
  EXPECT_TRUE(answered(call("GET " + task + "/files?path=b"), 404));
  EXPECT_EQ(call("GET " + task + "/status").json()["unapplied"]["conflicts"].items().size(), 0);
  EXPECT_TRUE(answered(call("GET " + task + "/diff?patch=true"), 200, "+new"));
  EXPECT_TRUE(answered(call("GET " + task + "/audit"), 200, workspace_ + "/a"));
  EXPECT_TRUE(answered(call("GET " + task + "/report"), 200, "grep new a"));

  write("a", "newer\n");
  EXPECT_EQ(call("GET " + task + "/status").json()["unapplied"]["conflicts"].items().size(), 1);
  EXPECT_TRUE(answered(call("POST " + task + "/apply"), 409, "a"));
  EXPECT_EQ(host("cat a"), "newer\n");
  const std::string second =
      create(format("{{'workspace': '{}', 'command': ['touch', 'b', 'c']}}", workspace_));
  await(second);
  EXPECT_TRUE(answered(call(format("POST /v1/tasks/{}/apply", second), "{'paths': ['b']}"), 200));
  EXPECT_EQ(host("ls"), "a\nb\n");

  EXPECT_EQ(stockade({"verify", id}).code, 0);
  EXPECT_TRUE(answered(call("DELETE " + task), 200));
  EXPECT_TRUE(answered(call("GET " + task), 404));
}

TEST_F(Service, AnIdleTaskTakesCommandsAndFilesUntilItIsCancelled) {
  const std::string id = create("{}");
  const std::string task = "/v1/tasks/" + id;
  EXPECT_EQ(await(id, "started")["status"].text(), "running");
  EXPECT_TRUE(answered(call("PUT " + task + "/files?path=a%20b", "\xff bytes"), 200));
  EXPECT_EQ(call("GET " + task + "/files?path=/workspace/a+b").text, "\xff bytes");
  const Value ran = call("POST " + task + "/exec",
                         "{'command': ['sh', '-c', 'ls; cat; echo $A >&2; exit 3'], 'stdin': 'in', "
                         "'env': {'A': 'b'}}")
                        .json();
  EXPECT_EQ(ran["stdout"].text(), "a b\nin");
  EXPECT_EQ(ran["stderr"].text(), "b\n");
  EXPECT_EQ(ran["result"]["exit_code"].integer(), 3);
  EXPECT_TRUE(
      answered(call("POST " + task + "/exec", "{'command': ['sleep', '100'], 'time': '100ms'}"),
               200, "\"timeout\""));
  EXPECT_TRUE(call("POST " + task + "/exec", "{'command': ['head', '-c5M', '/dev/zero']}")
                  .json()["truncated"]
                  .flag());

  call("POST " + task + "/exec", "{'command': ['sleep', '100']}", {"-m", "2"});
  EXPECT_TRUE(eventually([&] {
    return !contains(stockade({"exec", id, "--", "sh", "-c", "cat /proc/*/comm"}).out, "sleep");
  }));
  EXPECT_TRUE(answered(call("POST " + task + "/cancel"), 200, "\"cancelled\""));
  EXPECT_TRUE(answered(call("POST " + task + "/exec", "{'command': ['true']}"), 422, "cancelled"));
}

TEST_F(Service, EachFailureKeepsItsReleasedStatusAndNamesItsKind) {
  const auto fails = [&](const std::string& route, const std::string& body, int status,
                         const char* kind) {
    EXPECT_TRUE(answered(call(route, body), status, format(R"("kind":"{}")", kind))) << route;
  };
  const std::string id = create(format("{{'workspace': '{}'}}", workspace_));
  const std::string task = "/v1/tasks/" + id;
  await(id, "started");
  call("PUT " + task + "/files?path=a", "task");
  fails("GET /v1/tasks/000000000000", "", 404, "not_found");
  fails("GET " + task + "/files?path=b", "", 404, "not_found");
  fails("PUT " + task + "/files?path=b/c", "bytes", 422, "invalid");
  fails("DELETE " + task, "", 409, "conflict");
  fails("POST " + task + "/undo", "", 404, "not_found");
  fails("POST /v1/tasks", "{'fork': '000000000000'}", 422, "invalid");
  fails("POST /v1/tasks", "{'command': []}", 400, "invalid");

  call("POST " + task + "/cancel");
  fails("PUT " + task + "/files?path=b", "bytes", 422, "invalid");
  fails("POST " + task + "/messages", "{'text': 'Go.'}", 422, "invalid");
  write("a", "host");
  fails("POST " + task + "/apply", "", 409, "conflict");
  EXPECT_TRUE(answered(call("GET " + task + "/diff?patch=true"), 200, "b/a"));
  EXPECT_EQ(call("POST " + task + "/apply").json()["error"]["conflicts"].texts(), Words{"a"});
}

TEST_F(Service, AKeyGivesOneTask) {
  const Words key = {"-H", "Idempotency-Key: k"};
  const std::string id = create("{'command': ['true'], 'labels': {'a': 'b'}}", key);
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{'labels': {'a': 'b'}, 'command': ['true']}", key),
                       200, id));
  EXPECT_TRUE(
      answered(call("POST /v1/tasks", "{'command': ['false']}", key), 409, "another request"));
  host(
      format("for i in 1 2 3 4 5 6 7 8; do curl -s --unix-socket {} x/v1/tasks -H "
             "'Idempotency-Key: race' -d '{{\"command\": [\"true\"]}}' & done; wait",
             socket_));
  EXPECT_EQ(call("GET /v1/tasks").json()["tasks"].items().size(), 2);
}

TEST_F(Service, PagesHoldEachTaskOnceNewestFirst) {
  Words made = {detach({}, "true")};
  for (int count = 0; count < 4; ++count)
    made.insert(made.begin(), create("{'command': ['true']}"));
  Words listed;
  for (Value next = ""; !next.is_null();) {
    const Value page = call("GET /v1/tasks?limit=2&after=" + next.text()).json();
    EXPECT_LE(page["tasks"].items().size(), 2);
    for (const Value& task : page["tasks"].items()) listed.push_back(task["id"].text());
    next = page["next"];
  }
  EXPECT_EQ(listed, made);
}

TEST_F(Service, EventsAreTheJournalAndCanBeTakenUpAgain) {
  const std::string id = create("{'command': ['sleep', '0.3']}");
  const std::string events = format("GET /v1/tasks/{}/events", id);
  const std::string whole = call(events).text;
  std::string lines;
  for (const std::string_view line :
       split(std::string_view(whole).substr(0, whole.find("event: end")), '\n')) {
    if (line.starts_with("data: ")) lines += format("{}\n", line.substr(6));
  }
  EXPECT_EQ(lines, record_file("journal.jsonl", id));
  EXPECT_TRUE(contains(whole, "event: end\ndata: {\"format\":1"));
  EXPECT_TRUE(call(events, "", {"-H", "Last-Event-ID: 2"}).text.starts_with("id: 3\n"));
  EXPECT_TRUE(call(events + "?after=3").text.starts_with("id: 4\n"));
}

TEST_F(Service, WhatATaskAsksForIsGrantedOrDenied) {
  const Server server(Server::saying("hello"));
  for (const bool granted : {false, true}) {
    const std::string id =
        create(format("{{'command': ['curl', '-s', '--http0.9', '{}'], 'policy': {{'network': "
                      "{{'unknown': 'ask', 'hosts': {{'api.test': '127.0.0.1'}}}}}}}}",
                      "api.test:" + server.port()));
    ASSERT_TRUE(eventually([&] { return contains(call("GET /v1/requests").text, id); }));
    const Value request =
        call(format("GET /v1/tasks/{}/requests", id)).json()["requests"].items().at(0);
    const std::string route =
        format("POST /v1/tasks/{}/requests/{}", id, request["question"].integer());
    EXPECT_TRUE(answered(call(route, format("{{'granted': {}, 'always': true}}", granted)), 200));
    await(id);
    EXPECT_EQ(contains(try_host("cat ../state/config.toml").out, "api.test"), granted);
    EXPECT_EQ(server.connections(), granted ? 1 : 0);
    EXPECT_TRUE(answered(call(route, "{'granted': true}"), 404));
  }
}

TEST_F(Service, TheApprovedSnapshotRunsOrNothingDoes) {
  const std::string first = save("instructions = 'First.'");
  EXPECT_TRUE(
      answered(call("POST /v1/tasks", "{'harness': 'trial', 'input': 'Go.'}"), 409, "approved"));
  EXPECT_TRUE(answered(call(format("PUT /v1/revisions/{}/approval", std::string(64, 'a'))), 404));
  EXPECT_TRUE(answered(call(format("PUT /v1/revisions/{}/approval", first)), 200));
  const std::string second = save("instructions = 'Second.'", "network.allow = ['api.test']");
  EXPECT_TRUE(
      answered(call("PUT /v1/harnesses/trial/draft", "{'expected_version': 1, 'files': {}}"), 409,
               "version 2"));
  EXPECT_TRUE(contains(
      to_json(call(format("GET /v1/revisions/{}/diff", second)).json()["new_asks"]), "api.test"));
  EXPECT_TRUE(
      answered(call("POST /v1/tasks", format("{{'harness': 'trial', 'digest': '{}'}}", second)),
               409, first));

  script(kDone);
  const Value ended = await(create("{'harness': 'trial', 'input': 'Go.'}"));
  EXPECT_EQ(ended["status"].text(), "success");
  EXPECT_EQ(ended["digest"].text(), first);
  EXPECT_TRUE(contains(heard(0), "First."));

  host(format(
      "sed -i s/First/Other/ ../state/revisions/{0}.jsonl; echo x >>../state/revisions/{0}.jsonl",
      first));
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{'harness': 'trial', 'input': 'Go.'}"), 422));
  EXPECT_TRUE(answered(call(format("DELETE /v1/revisions/{}/approval", first)), 200));
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{'harness': 'trial', 'input': 'Go.'}"), 409));
}

TEST_F(Service, ARequestCannotWidenAHarness) {
  call(format("PUT /v1/revisions/{}/approval", save("tools = ['wait']", "limits.time = 60")));
  for (const char* more :
       {"'policy': {'network': {'allow': ['api.test']}}", "'policy': {'files': {'read': ['/etc']}}",
        "'policy': {'process': {'user': 'root'}}", "'policy': {'limits': {'time': 61}}",
        "'checks': ['true']", "'workspace': '/etc:/usr/local/bin'"})
    EXPECT_TRUE(answered(
        call("POST /v1/tasks", format("{{'harness': 'trial', 'input': 'Go.', {}}}", more)), 403))
        << more;

  script(format(R"({{"calls": [["wait", {{}}]]}}, {})", kDone));
  const std::string id =
      create("{'harness': 'trial', 'input': 'Go.', 'policy': {'limits': {'tokens': 99999}}}");
  await(id, "started");
  ASSERT_TRUE(comes_to(id, "waiting"));
  EXPECT_TRUE(answered(call(format("POST /v1/tasks/{}/messages", id), "{'text': '--news'}"), 200));
  EXPECT_EQ(await(id)["status"].text(), "success");
  EXPECT_TRUE(contains(heard(1), "--news"));
  const std::string journal = record_file("journal.jsonl", id);
  const Value limits = parse_json(split(journal, '\n').at(2), "the policy")["policy"]["limits"];
  EXPECT_TRUE(contains(to_json(limits["time"]), "1m"));
  EXPECT_EQ(limits["tokens"].integer(), 99999);
}

TEST_F(Service, AHarnessSaysWhereItsWorkspaceAppears) {
  call(format("PUT /v1/revisions/{}/approval", save(kShell, "files.workspace = '.:/project'")));
  for (const std::string& more : Words{"", format(", 'workspace': '{}'", workspace_)}) {
    script(format(R"({{"run": "pwd"}}, {})", kDone));
    await(create(format("{{'harness': 'trial', 'input': 'Go.'{}}}", more)));
    EXPECT_TRUE(contains(heard(1), "/project"));
  }
}

TEST_F(Service, ATiedTaskEndsWithItsCallerButNotWithTheService) {
  const std::string id = create("{}");
  await(id, "started");
  const Words tie = {"curl",          "-sNi",  "-XPOST",
                     "--unix-socket", socket_, format("x/v1/tasks/{}/tie", id)};
  std::optional<Child> holder(launch(tie));
  holder->await_output("event-stream");
  start_service();
  holder.emplace(launch(tie)).await_output("event-stream");
  EXPECT_TRUE(answered(call(format("GET /v1/tasks/{}?wait=1", id)), 200, "\"running\""));
  holder.reset();
  EXPECT_EQ(await(id)["status"].text(), "cancelled");
}

TEST_F(Service, AFullQueueRefusesAndCallersTakeTurns) {
  configure("[service]\nconcurrency = 1\nqueue = 4\n[callers.a]\nqueue = 2\n[callers.b]");
  const Words a = as("a");
  const Words b = as("b");
  const std::string first = create("{}", a);
  await(first, "started");
  const Words waiting = {create("{}", a), create("{}", a), create("{}", b)};
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{}", a), 429));
  const std::string dropped = create("{}", b);
  EXPECT_TRUE(answered(call("POST /v1/tasks", "{}", b), 429));
  EXPECT_TRUE(
      answered(call("GET /metrics"), 200, "stockade_tasks{caller=\"a\",state=\"queued\"} 2"));
  EXPECT_TRUE(
      answered(call(format("POST /v1/tasks/{}/cancel", dropped)), 200, "before it started"));

  call(format("POST /v1/tasks/{}/cancel", first));
  EXPECT_EQ(await(waiting[2], "started")["status"].text(), "running");
  EXPECT_TRUE(answered(call("GET /v1/tasks/" + waiting[0]), 200, "\"queued\""));
}

TEST_F(Service, ARestartLosesNoTaskAndStopsNone) {
  configure("[service]\nconcurrency = 1");
  const std::string running = create("{}");
  await(running, "started");
  const std::string queued = create("{'command': ['echo', 'once']}");
  for (const int signal : {SIGKILL, SIGTERM}) {
    service_->kill(signal);
    service_->finish();
    start_service();
    EXPECT_TRUE(
        answered(call(format("POST /v1/tasks/{}/exec", running), "{'command': ['echo', 'alive']}"),
                 200, "alive"));
    EXPECT_TRUE(answered(call("GET /v1/tasks/" + queued), 200, "\"queued\""));
  }
  EXPECT_TRUE(refused(stockade({"serve"}), {"running", "already"}));
  call(format("POST /v1/tasks/{}/cancel", running));
  EXPECT_EQ(await(queued)["status"].text(), "exited");
  EXPECT_EQ(stockade({"logs", queued}).out, "once\n");
}

TEST_F(Service, ARestartWaitsForTheSocketsOfTheServiceBefore) {
  service_->kill(SIGTERM);
  service_->finish();
  Launch lingering = launch({});
  lingering.arguments = {"/usr/bin/python3", "-c", R"(
import socket, sys, time
held = [socket.create_server(sys.argv[1], family=socket.AF_UNIX),
        socket.create_server(("127.0.0.1", 18080))]
print("holding", flush=True)
for listener in held:
    time.sleep(0.3)
    listener.close())",
                         socket_};
  Child before(lingering);
  before.await_output("holding");
  start_service({"--listen", "127.0.0.1:18080"});
  EXPECT_TRUE(answered(call("GET /v1/tasks"), 200));
  before.finish();
}

}  // namespace
}  // namespace stockade::test
