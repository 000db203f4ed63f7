// Under root, a caller's worker has no root, and still does all that the caller may.

#include <algorithm>
#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "tests/support/confined.h"

namespace stockade::test {
namespace {

using RootWorkers = Confined;

TEST_F(RootWorkers, OneHasOnlyItsCallersRightsAndSecretsAndIsBeyondThatUsersReach) {
  started();
  const pid_t worker = new_worker();
  const std::string ids = status_field(worker, "Uid");
  const std::vector<std::string_view> uids = split(ids, '\t');
  EXPECT_EQ(uids.at(1), std::to_string(kTestUser));
  EXPECT_EQ(std::ranges::count(uids, "0"), 0);
  EXPECT_EQ(status_field(worker, "CapPrm"), "0000000000000000");
  EXPECT_EQ(status_field(worker, "NoNewPrivs"), "1");
  const std::string variables = read_file(AT_FDCWD, format("/proc/{}/environ", worker));
  EXPECT_TRUE(contains(variables, "dummy-key-of-the-service"));
  EXPECT_FALSE(contains(variables, "dummy-key-of-bob"));

  create("{}", bob_);
  EXPECT_NE(std::stoul(status_field(new_worker({worker}), "Uid")), std::stoul(ids));

  const std::string as_ann = format("setpriv --reuid {0} --regid {0} --clear-groups ", kTestUser);
  for (const std::string& probe :
       {format("kill -0 {}", worker), format("cat /proc/{}/environ", worker)}) {
    EXPECT_EQ(try_host(probe).code, 0) << probe;
    EXPECT_NE(try_host(as_ann + "sh -c " + shell_quoted(probe)).code, 0) << probe;
  }
  // A task that was still starting would outlive the test.
  EXPECT_TRUE(eventually([&] { return report({"ps"})["tasks"].items().size() == 2; }));
}

TEST_F(RootWorkers, ChangesAreShownAndAppliedAsRootSeesThem) {
  host(
      format("chown 0 .; git init -q; mkdir moved emptied; echo a >moved/a; echo b >emptied/b; "
             "echo c >log; "
             "git add .; echo log >.gitignore; chown -R {} .",
             kTestUser));
  const std::string id = ended(
      "mv moved there; rm -r emptied; mkdir emptied; echo new >emptied/new; echo d >log; "
      "mkdir shut; echo s >shut/s; chmod 400 shut/s; chmod 500 shut; ln -s /etc/shadow link; "
      "d=$(printf \\\" (deleted)\\\"); mkdir \\\"$d\\\"; echo e >\\\"$d/e\\\"");
  EXPECT_EQ(to_json(on(id, "GET diff").json()), to_json(report({"diff", id})));
  EXPECT_EQ(to_json(on(id, "GET diff?patch=true").json()),
            to_json(report({"diff", "--patch", id})));
  EXPECT_EQ(on(id, "GET files?path=there/a").text, "a\n");
  EXPECT_EQ(on(id, "GET files?path=shut/s").text, "s\n");
  EXPECT_TRUE(answered(on(id, "GET files?path=emptied/b"), 404));
  EXPECT_TRUE(answered(on(id, "GET files?path=link"), 422, "link"));
  EXPECT_TRUE(answered(on(id, "GET report"), 200, "whole and sealed"));

  EXPECT_TRUE(answered(on(id, "POST apply"), 200));
  EXPECT_EQ(host("cat there/a emptied/* log shut/s; stat -c %u there/a"),
            format("a\nnew\nd\ns\n{}\n", kTestUser));
  EXPECT_TRUE(answered(on(id, "POST apply"), 200, "\"applied\": true"));
  EXPECT_EQ(stockade({"verify", id}).code, 0);
  EXPECT_TRUE(
      contains(host("cat ../state/tasks/*/journals/*"), format("\"caller\":{}", kTestUser)));
  EXPECT_TRUE(
      answered(call("DELETE /v1/tasks/" + id, "", ann_), 200, "\"unapplied_changes\": false"));
  EXPECT_EQ(host("ls ../state/tasks ../state/applying | grep -c '^[0-9a-f]' || true"), "0\n");
}

TEST_F(RootWorkers, ALiveTasksCommitsAreAppliedUndoneAndSynced) {
  const auto as_ann = [&](const std::string& script) {
    return host(format("setpriv --reuid {0} --regid {0} --clear-groups sh -ec {1}", kTestUser,
                       shell_quoted(script)));
  };
  as_ann(format("umask 77; seq 9 >f; git init -q; git add f; {} commit -qm first", kGit));
  const std::string id = create(format("{{'workspace': '{}'}}", workspace_), ann_);
  call("GET /v1/tasks/" + id + "?wait=100&until=started", "", ann_);
  const auto inside = [&](const std::string& script) {
    return stockade({"exec", id, "--", "sh", "-ec", script});
  };
  inside(format("echo task >>f; {} commit -qam task", kGit));
  as_ann(format("umask 77; sed -i 1ihost f; ln -s f link; git add .; {} commit -qm host", kGit));
  host("echo canary >secret; chmod 600 secret");
  const std::string show =
      "git fsck --no-dangling; git status --short f link; git show HEAD:f | grep -v '[0-9]'";

  EXPECT_TRUE(answered(on(id, "POST apply"), 200, "\"moved\""));
  EXPECT_EQ(as_ann(show), "host\ntask\n");
  for (const char* route : {"/undo", "/sync"})
    EXPECT_TRUE(answered(call("POST /v1/tasks/" + id + route, "", bob_), 404));
  EXPECT_TRUE(answered(on(id, "POST undo"), 200));
  EXPECT_EQ(as_ann(show), "host\n");
  EXPECT_TRUE(answered(on(id, "POST sync"), 200));
  EXPECT_TRUE(printed(inside(show + "; cat secret"), "host\ntask\n"));
  EXPECT_TRUE(answered(on(id, "POST apply"), 200));
  EXPECT_EQ(as_ann(show + "; git rev-parse HEAD"),
            "host\ntask\n" + inside("git rev-parse HEAD").out);
  inside(format("{} commit -q --allow-empty -m more", kGit));
  on(id, "POST cancel");
  EXPECT_EQ(stockade({"verify", id}).code, 0);

  as_ann("sed -i 1inewer f");
  const std::string fork =
      create(format("{{'fork': '{}', 'sync': true, 'command': ['head', '-2', 'f']}}", id), ann_);
  await(fork);
  EXPECT_EQ(on(fork, "GET output").text, "newer\nhost\n");

  EXPECT_TRUE(answered(on(id, "POST apply", "{'branch': 'taken'}"), 200));
  EXPECT_EQ(as_ann("git log -1 --format=%s taken"), "more\n");
  EXPECT_TRUE(answered(call("DELETE /v1/tasks/" + id, "", ann_), 200));
  EXPECT_TRUE(answered(call("POST /v1/tasks/" + id + "/undo", "", bob_), 404));
  EXPECT_TRUE(answered(on(id, "POST undo", "{'dry_run': true}"), 200));
  EXPECT_NE(as_ann("git branch --list taken"), "");
  EXPECT_TRUE(answered(on(id, "POST undo"), 200));
  EXPECT_EQ(as_ann("git branch --list taken"), "");
}

TEST_F(RootWorkers, AFileIsReadThatLiesDeeperInTheStateDirectoryThanAPathCanSay) {
  const std::string name(203, '0');
  const std::string id = ended(format(
      "cd /tmp; umask 77; for i in $(seq 20); do mkdir {0}; cd -P {0}; done; echo deep >f", name));
  EXPECT_EQ(on(id, format("GET files?path=/tmp/{}/f", join(Words(20, name), "/"))).text, "deep\n");
}

TEST_F(RootWorkers, ALiveTaskIsReadWrittenComparedAndForked) {
  for (const char* policy : {"", ", 'policy': {'limits': {'disk': '16MiB'}}"}) {
    const std::string id = started(policy);
    EXPECT_TRUE(answered(on(id, "PUT files?path=put", "put"), 200, "\"size\":3"));
    on(id, "POST exec", "{'command': ['sh', '-c', 'umask 77; mkdir d; cat put >d/f']}");
    EXPECT_EQ(on(id, "GET files?path=d/f").text, "put");
    EXPECT_TRUE(answered(on(id, "GET files?path=d"), 200, "\"name\":\"f\""));
    EXPECT_TRUE(answered(on(id, "PUT files?path=/usr/f", "f"), 422, "may write"));
    EXPECT_TRUE(answered(on(id, "GET diff?patch=true"), 200, "b/d/f"));
    const std::string child =
        create(format("{{'fork': '{}', 'command': ['cat', 'd/f']}}", id), ann_);
    await(child);
    EXPECT_EQ(on(child, "GET output").text, "put");
    EXPECT_TRUE(answered(on(id, "POST cancel"), 200, "cancelled"));
  }
}

TEST_F(RootWorkers, SecretsComeFromWhereOnlyRootCanLook) {
  const std::string id = ended(
      "echo $A $B $C", ", 'policy': {'credentials': ['by_variable', 'by_file', 'by_command']}");
  EXPECT_EQ(split(trim(on(id, "GET output").text), ' ').size(), 3);
  // The refusal to hand a secret to the task proves that the secret was fetched.
  for (const auto& [name, secret] : {std::pair{"by_variable", "dummy-key-of-the-service"},
                                     {"by_file", "dummy-key-in-a-file"},
                                     {"by_command", "elif-a-ni-yek-ymmud"}}) {
    const std::string refused = create(
        format("{{'command': ['echo', '{}'], 'policy': {{'credentials': ['{}']}}}}", secret, name),
        ann_);
    EXPECT_TRUE(contains(await(refused, "ended", ann_)["reason"].text(),
                         format("holds the secret of {}", name)));
  }
}

TEST_F(RootWorkers, AFolderOfAnImageIsAWorkspace) {
  host(
      "cd ../outside; mkdir -p root/bin root/app; mkdir -m 700 root/app/shut; cp /bin/busybox "
      "root/bin/sh; echo old >root/app/shut/f; chmod 600 root/app/shut/f; tar -C root -cf base.tar "
      "bin app; ${S%% *} image import base.tar");
  const std::string sudo = format("SUDO_UID={0} SUDO_GID={0} ", kBobsUser);
  EXPECT_EQ(host(sudo + "$S --image base --workspace image:/app -- sh -c 'echo >g'; " + sudo +
                 "${S%% *} diff last"),
            "added     g\n");
  for (int run = 0; run < 2; ++run) {  // The second finds the first's copy.
    const std::string id = create(
        "{'workspace': 'image:/app', 'policy': {'files': {'image': 'base'}}, 'command': ['sh', "
        "'-c', 'echo new >>shut/f']}",
        ann_);
    const Value result = await(id);
    EXPECT_EQ(result["status"].text(), "exited") << result["reason"].text();
    EXPECT_TRUE(answered(on(id, "GET diff?patch=true"), 200, " old\\n+new"));
  }
}

TEST_F(RootWorkers, WhoOperatesReviewsATaskWithItsOwnersRights) {
  configure("[callers.carol]\nscopes = ['read', 'operate']");
  host(format("echo old >a; chown {} a; chmod 600 a; chmod 700 .", kTestUser));
  const std::string anns = ended("echo new >a");
  const std::string roots = detach({}, "echo newer >a");
  await(roots);
  const Words carol = as("carol");
  EXPECT_TRUE(
      answered(call(format("GET /v1/tasks/{}/diff?patch=true", anns), "", carol), 200, "-old"));
  EXPECT_TRUE(
      answered(call(format("GET /v1/tasks/{}/diff?patch=true", roots), "", carol), 200, "+newer"));
  EXPECT_EQ(call("GET /v1/tasks", "", carol).json()["tasks"].items().size(), 2);
}

TEST_F(RootWorkers, ATaskWhoseSupervisorDiedIsCleanedUpAfter) {
  const std::string id = started();
  const pid_t monitor = std::stoi(status_field(new_worker(), "PPid"));
  for (const pid_t child : children_of(monitor)) {
    if (name_of(child) == "stockade-superv") kill(child, SIGKILL);
  }
  EXPECT_EQ(await(id, "ended", ann_)["status"].text(), "lost");
}

TEST_F(RootWorkers, TheQueuedTaskOfACallerWhoIsGoneIsRefused) {
  configure("[service]\nconcurrency = 1");
  const std::string first = started();
  const std::string second = create("{}", bob_);
  host("sed -i s/callers.bob/callers.dave/ ../state/config.toml");
  on(first, "POST cancel");
  EXPECT_TRUE(contains(await(second)["reason"].text(), "no caller bob any more"));
}

TEST_F(RootWorkers, NoUserOfATaskReadsOrMakesAnotherOwnersFile) {
  host("echo canary >secret; chmod 640 secret; echo plain >open; touch gone");
  for (const char* mode : {"copy", "in-place"}) {
    const std::string id = started(format(", 'policy': {{'files': {{'mode': '{}'}}}}", mode));
    const Reply seen =
        on(id, "POST exec",
           "{'user': 'root', 'command': ['sh', '-c', 'cat open secret; touch made']}");
    EXPECT_TRUE(answered(seen, 200, "plain"));
    EXPECT_FALSE(contains(seen.text, "canary"));
    EXPECT_TRUE(
        answered(on(id, "POST exec", "{'command': ['rm', 'gone']}"), 200, "\"exit_code\":0"));
  }
  EXPECT_EQ(host("find . -name made -user 0"), "");
}

TEST_F(RootWorkers, AFileThatTheCallerCannotReadIsNotGotByMovingIt) {
  host("echo canary >secret; chmod 600 secret; echo plain >open");
  EXPECT_EQ(on(ended("mv open moved"), "GET files?path=moved").text, "plain\n");
  const std::string id = ended("mv secret moved");
  EXPECT_TRUE(answered(on(id, "GET files?path=moved"), 422, "may read"));
  EXPECT_TRUE(answered(on(id, "GET diff?patch=true"), 422, "may not read"));
  EXPECT_TRUE(answered(on(id, "POST apply"), 422, "may not read"));
  const std::string child =
      create(format("{{'fork': '{}', 'command': ['sleep', '100']}}", id), ann_);
  await(child, "started");
  EXPECT_TRUE(answered(on(child, "POST exec", "{'user': 'root', 'command': ['cat', 'moved']}"), 200,
                       "Permission denied"));
}

TEST_F(RootWorkers, AHarnessRestoresWhatItsTaskCanReadAndRefusesTheRest) {
  host(
      format("mkdir -m 700 shut; echo canary | tee secret >shut/f; echo plain >shared; chmod 600 "
             "secret shared; setfacl -m u:{}:r shared",
             kTestUser));
  const auto restoring = [&](const std::string& patterns) {
    const std::string digest =
        save(kShell, "", ann_,
             format("restore = [{}]\nretries = 0\n[[checks]]\ncommand = 'cat shared secret shut/f'",
                    patterns));
    call(format("PUT /v1/revisions/{}/approval", digest), "", ann_);
    script(format(R"({{"calls": [["shell", {{"command": "rm -f shared secret"}}]]}}, {})", kDone));
    return to_json(await(create(
        format("{{'harness': 'trial', 'input': 'Go.', 'workspace': '{}'}}", workspace_), ann_)));
  };
  const std::string result = restoring("'shared', '**/f'");
  EXPECT_TRUE(contains(result, "plain"));
  EXPECT_FALSE(contains(result, "canary"));
  for (const char* name : {"'secret'", "'shut'"})
    EXPECT_TRUE(contains(restoring(name), "may not read it"));
}

TEST_F(RootWorkers, AnotherOwnersFileThatAnAccessListSharesIsChangedLikeAnyOther) {
  host(
      format("echo one >shared; chmod 600 shared; echo canary >barred; setfacl -m u:{0}:rw shared; "
             "setfacl -m u:{0}:- barred",
             kTestUser));
  EXPECT_TRUE(answered(on(ended("mv barred moved"), "GET files?path=moved"), 422, "may read"));
  const std::string id = ended("echo two >>shared");
  const std::string child = create(format("{{'fork': '{}', 'command': ['true']}}", id), ann_);
  await(child);
  EXPECT_TRUE(answered(on(child, "GET diff?patch=true"), 200, "+two"));
  EXPECT_TRUE(answered(on(id, "POST apply"), 200));
  EXPECT_EQ(host("cat shared"), "one\ntwo\n");
}

TEST_F(RootWorkers, EveryUserOfATaskCanUseItsVolume) {
  const std::string id = started(", 'policy': {'files': {'volumes': ['v:/v']}}");
  EXPECT_TRUE(answered(
      on(id, "POST exec",
         "{'user': 'root', 'command': ['sh', '-c', 'umask 77; echo kept >/v/f; cat /v/f']}"),
      200, "kept"));
}

}  // namespace
}  // namespace stockade::test
