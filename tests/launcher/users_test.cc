// What an ordinary user gets through the launcher.

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "tests/support/admitted.h"

namespace stockade::test {
namespace {

using RootLauncher = Admitted;

TEST_F(RootLauncher, AUserGetsEveryLayerAndOwnsWhatIsApplied) {
  EXPECT_EQ(as(kAnn, R"(
    mkdir old; echo a >old/f; git init -q; git add .; $GIT commit -qm first
    umask 027; ulimit -n 321
    stockade run -q --result ../result --apply -- sh -c 'git mv old new; touch made; ulimit -n; umask'
    jq -r '.enforced | .identity, .audit, .cgroup != ""' ../result
    git status --short; stat -c %u new/f made
    stockade verify -q last; stockade export last >../record; stockade verify -q ../record
    stockade doctor --json | jq -r '.way, ([.layers[] | select(.ok | not).name] - ["landlock"] | length)')"),
            format("321\n0027\ndistinct\nfanotify\ntrue\nR  old/f -> new/f\n?? "
                   "made\n{0}\n{0}\nlauncher\n0\n",
                   kAnn));
}

TEST_F(RootLauncher, ATaskHasTheUsersGroupsAndScheduling) {
  for (const unsigned group : {62000, 1000, 3'000'000}) {
    host(format(R"(cd ../outside; rm -rf shared; mkdir -p shared/p/sub shared/data; cd shared
      echo a >p/sub/a; echo d >data/d; echo canary >data/denied; git -C p init -q; chown -R {}:{} .
      chmod -R g+rwX,o-rwx .; chmod 600 data/denied)",
                kBob, group));
    Launch member = launch_as(kAnn, format(R"(cd {}/shared/p
      for grant in --read --copy --write; do
        stockade run -q $grant ../data:/d -- sh -c 'cat /d/d /d/denied; echo more >>/d/d; groups >/dev/null'
      done
      nice -n 7 taskset -c 0 choom -n 300 -- stockade run -q --apply -- sh -ec '
        git status --short; echo b >>sub/a; nice; nproc; cat /proc/self/oom_score_adj'
      cat ../data/d sub/a)",
                                           outside_));
    *std::ranges::find(member.arguments, "--clear-groups") = format("--groups={}", group);
    EXPECT_TRUE(printed(Child(member).finish(), "d\nd\nd\n?? sub/\n7\n1\n300\nd\nmore\na\nb\n"))
        << group;
  }
}

TEST_F(RootLauncher, AnImagesTaskHasTheUsersGroupsInItsGrants) {
  host(format("cd ../outside; mkdir -m 770 team; echo d >team/d; chown -R {}:4 team", kBob));
  Launch member =
      launch_as(kAnn, format(R"(cat {0}/base.tar | stockade image import -q - base >/dev/null
    stockade run -q --image base --read {0}/team:/d -- cat /d/d
    stockade run -q --image base -- sh -c 'grep Groups /proc/self/status | grep -c 655; true')",
                             outside_));
  *std::ranges::find(member.arguments, "--clear-groups") = "--groups=4";
  EXPECT_TRUE(printed(Child(member).finish(), "d\n0\n"));
}

TEST_F(RootLauncher, AGroupsDenialHoldsInAnImageWhateverItsNumber) {
  as(kAnn, format("stockade image import -q {}/base.tar base", outside_));
  for (const std::string mode : {"705", "755"}) {
    host(format(R"(cd ../outside; rm -rf d; mkdir -p d/bob; echo canary >d/bob/f
      chown -R {}:3000000 d; chmod {} d/bob)",
                kBob, mode));
    Launch member = launch_as(kAnn, format(R"(
      stockade run -q --image base --read-if-present {0}/d:/d -- cat /d/bob/f || true
      id=$(stockade run -d --image base); stockade grant $id --read {0}/d:/d || true
      stockade exec $id -- cat /d/bob/f || true; stockade cancel -q --grace 0 $id)",
                                           outside_));
    *std::ranges::find(member.arguments, "--clear-groups") = "--groups=3000000";
    const Outcome outcome = Child(member).finish();
    EXPECT_EQ(outcome.out, mode == "755" ? "canary\ncanary\n" : "") << outcome;
  }
}

TEST_F(RootLauncher, AnEvaluationKeepsWithinTheCeilingOnTasks) {
  start_launcher({"--tasks", "2"});
  EXPECT_EQ(as(kAnn, R"(mkdir ../h
    printf 'name = "h"\ncommand = ["sleep", "1"]\n' >../h/agent.toml; touch ../h/policy.toml
    printf '[[checks]]\nname = "c"\ncommand = "true"\n' >../h/acceptance.toml
    for n in 1 2 3 4; do echo "{\"input\": \"$n\"}"; done >../cases.jsonl
    STOCKADE_LAUNCHER=none stockade run -q --confinement auto --name old --input x ../h >/dev/null
    stockade wait old >/dev/null; stockade stats --json | jq '.versions | length'
    stockade eval -q --json --jobs 4 ../h ../cases.jsonl | jq .complete
    stockade run -q --name new -- true; stockade learn -q old new >/dev/null)"),
            "1\ntrue\n");
  idle(kAnn);
  idle(kAnn);
  EXPECT_TRUE(refused(try_as(kAnn, "stockade doctor"), {"2 live tasks"}));
}

TEST_F(RootLauncher, RetentionTellsIgnoredFilesFromWork) {
  EXPECT_EQ(as(kAnn, R"(git init -q; echo '*.o' >.gitignore
    for name in a.o a.c; do stockade run -q --name $name -- touch $name; stockade wait $name; done >/dev/null
    stockade gc -q --age 1ms >/dev/null 2>&1; stockade ps -a --json | jq -r '.tasks[].name')"),
            "a.c\n");
}

TEST_F(RootLauncher, AKeyOrALiveNameHoldsAcrossBothStores) {
  const std::string run = "stockade run -q --confinement auto ";
  as(kAnn,
     format("export STOCKADE_LAUNCHER=none; {0} --key k -- date +%N >../first; {0} -d --name dup",
            run));
  as(kAnn, run + "--key k -- date +%N | cmp - ../first");
  EXPECT_TRUE(refused(try_as(kAnn, run + "--name dup -- true"), {"a live task is called dup"}));
  as(kAnn, run + "--name new -- sh -c 'mkdir d; echo new >d/f; chmod 0 d'");
  as(kAnn, "stockade exec dup -- sh -c 'mkdir d; echo old >d/f; chmod 0 d'");
  EXPECT_EQ(as(kAnn, "stockade diff new --from dup --patch | tail -2"), "-old\n+new\n");
  EXPECT_EQ(as(kAnn, "stockade diff dup --from new --patch | tail -2"), "-new\n+old\n");
  as(kAnn, format("stockade cancel dup; {} --name dup -- true", run));
}

TEST_F(RootLauncher, AnImageHasManyUsers) {
  EXPECT_EQ(as(kAnn, format(R"(
    stockade image import -q - base <{}/base.tar >/dev/null
    stockade run --image base --user root -- sh -c 'mkdir -m 700 /own; touch /own/f; chown -R app /own'
    stockade image commit -q last second >/dev/null
    stockade run --image second --user app -- stat -c %u /own/f
    stockade run --image second --user app --workspace image:/own -- ls
    stockade image rm --force base second; stockade image ls)",
                            outside_)),
            "1234\nf\n");
}

TEST_F(RootLauncher, OneWhoIsNotAdmittedIsRefusedAndNothingRunsRootlessUnasked) {
  EXPECT_TRUE(refused(try_as(kStranger, "stockade run -- echo ran"), {"does not admit", "setup"}));
  EXPECT_TRUE(printed(try_as(kAnn, "stockade run -- echo ran"), "ran\n"));
  stop_launcher(SIGTERM);
  EXPECT_TRUE(
      refused(try_as(kAnn, "stockade run --confinement auto -- echo ran"), {"no launcher"}));
  EXPECT_TRUE(refused(stockade({"launcher", "--socket", socket_, "--user", "1", "--state",
                                home_of(kAnn) + "/state"}),
                      {"other than root can change"}));
}

TEST_F(RootLauncher, StoppingOrKillingItStopsNoTask) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const std::string id = idle(kAnn);
    Child attached(
        launch_as(kAnn, "stockade run -q --apply -- sh -c 'echo began; head -1 >>line'"));
    attached.await_output("began");
    stop_launcher(signal);
    EXPECT_EQ(attached.finish("typed\n").code, 0);
    start_launcher();
    EXPECT_EQ(as(kAnn, format("stockade exec {0} -- echo alive; stockade cancel -q {0}", id)),
              "alive\n");
  }
  EXPECT_EQ(as(kAnn, "cat line"), "typed\ntyped\n");
}

TEST_F(RootLauncher, WhatWasStoredRootlessIsListedAndUsable) {
  as(kAnn, format(R"(
    export STOCKADE_LAUNCHER=none; mkdir ../harness
    printf 'name = "h"\ncommand = ["true"]\n' >../harness/agent.toml
    printf '[network]\nallow = ["a.test"]\n' >../harness/policy.toml
    printf 'require_verification = false\n' >../harness/acceptance.toml
    stockade approve --digest $(stockade digest ../harness) ../harness
    stockade run --confinement auto --name old --volume v:/v -- sh -c 'echo old | tee f >/v/f'
    stockade wait old; cat {}/base.tar | stockade image import - base)",
                  outside_));
  EXPECT_EQ(
      as(kAnn, R"(
    stockade diff last
    stockade run --name new --volume v:/v -- sh -c 'cat /v/f; echo new >>/v/f'
    stockade ps -a --json | jq -r '.tasks[] | .name + " " + .enforced.identity'
    stockade status --json | jq -r '.tasks[].name'
    stockade resume -q old -- cat /v/f; stockade apply -q old; cat f; stockade undo -q; test ! -e f
    stockade verify -q old; stockade verify -q new
    stockade volumes --json | jq -r '.volumes[].name'; stockade image ls --json | jq -r '.images[].name'
    stockade run -q --confinement auto --image base -- sh -c 'echo inside'
    stockade run -q --input x ../harness; stockade rm -q old new; stockade volumes --rm v; stockade volumes)"),
      "added     f\nold\nnew distinct\nold caller\nold\nold\nnew\nold\nv\nbase:latest\ninside\n");
}

TEST_F(RootLauncher, EachStateDirectoryHasAStoreThatGoesWithIt) {
  EXPECT_EQ(as(kAnn, R"(
    count() { STOCKADE_HOME=$1 stockade ps -a --json | jq '.tasks | length'; }
    STOCKADE_HOME=../one stockade run -- touch f; STOCKADE_HOME=../one stockade wait last
    count ../one; count ../two; mv ../one ../moved; stockade gc -q 2>&1 | wc -l; count ../moved
    rm -r ../moved ../two; stockade gc -q --force 2>/dev/null; count ../moved)"),
            "1\n0\n0\n1\n0\n");
  EXPECT_EQ(host(format("ls {}/{}/stores | wc -l", stores_, kAnn)), "2\n");
}

TEST_F(RootLauncher, PythonAndMcpGoThroughIt) {
  write("../outside/use.py", R"(import stockade
with stockade.Sandbox() as box:
    print(box.exec("echo hi").stdout.decode(), box.show().json["enforced"]["identity"])
print(list(box.events())[-1]["type"])
try:
    box.exec("true")
except stockade.Unavailable:
    print("ended")
)");
  EXPECT_EQ(as(kAnn, format("PYTHONPATH={}/sdk python3 -B {}/use.py", world().sources, outside_)),
            "hi\n distinct\nseal\nended\n");
  Child mcp(launch_as(kAnn, R"({
    echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}'
    echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"shell","arguments":{"command":"expr 4270 + 7"}}}'
    read line; } | stockade mcp)"));
  mcp.await_output("4277");
  EXPECT_EQ(as(kAnn, "stockade ps --json | jq -r '.tasks[].enforced.identity'"), "distinct\n");
  mcp.finish("\n");
}

TEST_F(RootLauncher, AUsersServiceGoesThroughItUnlessItHasRootlessTasks) {
  EXPECT_EQ(as(kAnn, R"(
    ask() { path=$1; shift; curl -fsS --unix-socket ../api localhost/v1/$path "$@"; }
    serve_one() {
      stockade serve -q --confinement auto --socket ../api 2>../said & service=$!
      until test -S ../api; do sleep 0.02; done
      id=$(ask tasks --json '{"command": ["true"]}' | jq -r .id); ask tasks/$id?wait=30 >/dev/null
      ask tasks | jq -r '[.tasks[].enforced.identity] | join(" ")'
      kill $service; wait; grep -c 'stays rootless' ../said || true
    }
    (export STOCKADE_LAUNCHER=none; serve_one); serve_one
    stockade ps -a --json | jq -r '.tasks[].id' | xargs stockade rm -q; serve_one)"),
            "caller\n0\ncaller caller\n1\ndistinct\n0\n");
}

TEST_F(RootLauncher, SetupAdmitsAUserAtOnceAndRemovesThem) {
  const std::string as_ann = format(
      "setpriv --reuid {0} --regid {0} --clear-groups env -u STOCKADE_LAUNCHER -u STOCKADE_HOME "
      "HOME={1} stockade",
      kAnn, home_of(kAnn));
  stop_launcher(SIGTERM);
  write("../outside/setup.sh", format(R"(
    export PATH={0}:$PATH; mkdir -p upper work ids
    mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none /etc
    mount --bind /run/stockade ids; mount -t tmpfs -o mode=755 none /run
    mkdir /run/stockade; mount --move ids /run/stockade
    way() {{ (cd {1}/project; {2} doctor --json | jq -r .way); }}
    stockade launcher -q --state {3} & launcher=$!
    until test -S /run/stockade-launcher.sock; do sleep 0.05; done
    way; ! {2} setup; SUDO_UID={4} SUDO_GID={4} stockade setup -q --tasks 5; way
    stockade setup -q --user {4} --memory 1G; jq -c . /etc/stockade/users/{4}
    kill $launcher; wait
    for socket in left gone; do
      (cd {1}/project; {2} run --confinement auto -- true 2>&1) | grep -c 'no launcher'
      rm -f /run/stockade-launcher.sock
    done
    stockade launcher -q --state {3} & launcher=$!
    until test -S /run/stockade-launcher.sock; do sleep 0.05; done
    stockade setup -q --user {4} --remove; way; kill $launcher; wait)",
                                      world().programs, home_of(kAnn), as_ann, stores_, kAnn));
  EXPECT_EQ(host("$S -- true; cd ../outside; unshare --mount sh -e setup.sh"),
            "rootless\nlauncher\n{\"tasks\":5,\"memory\":1073741824}\n1\n1\nrootless\n");
}

TEST_F(RootLauncher, AUsersTasksTogetherHaveCeilings) {
  start_launcher({"--tasks", "2", "--memory", "200M", "--processes", "60"});
  const std::string first = idle(kAnn);
  const std::string second = idle(kAnn);
  EXPECT_TRUE(refused(try_as(kAnn, "stockade run -- true"), {"2 live tasks", "--tasks"}));
  EXPECT_EQ(try_as(kBob, "stockade run -- true").code, 0);
  as(kAnn, "stockade cancel " + second);
  const auto allocate = [&](int mib) {
    return try_as(kAnn, format("stockade run --memory none --read {}:/probe -- /probe allocate {}",
                               world().probe(), mib))
        .code;
  };
  EXPECT_EQ(allocate(50), 0);
  EXPECT_EQ(allocate(400), 128 + SIGKILL);
  const auto fork = [&](int count) {
    return try_as(kAnn, format("stockade run --processes none -- sh -ec 'for i in $(seq {}); do "
                               "sleep 9 & done'",
                               count))
        .code;
  };
  EXPECT_EQ(fork(20), 0);
  EXPECT_NE(fork(80), 0);
  EXPECT_TRUE(contains(try_as(kAnn, "stockade run -- python3 -c 'b\"a\" * (300 << 20)'").err,
                       "setup --memory"));
  EXPECT_TRUE(
      contains(try_as(kAnn, "stockade run --memory 64M -- python3 -c 'b\"a\" * (300 << 20)'").err,
               "raise --memory"));
  EXPECT_EQ(as(kAnn, format("stockade exec {} -- echo alive", first)), "alive\n");
}

TEST_F(RootLauncher, PastTheDiskCeilingTasksEndAndWorkCanStillBeSaved) {
  start_launcher({"--disk", "100M"});
  const std::string bobs = idle(kBob);
  const Outcome outcome = try_as(kAnn,
                                 "stockade run --time 60s -- sh -c 'echo work >f; head -c 200M "
                                 "/dev/zero >/tmp/f; sync; sleep 99'");
  EXPECT_TRUE(contains(outcome.err, "more than the launcher's ceiling"));
  EXPECT_TRUE(refused(try_as(kAnn, "stockade run -- true"), {"was ended", "more than 100MiB"}));
  EXPECT_EQ(
      as(kAnn, "stockade apply -q last; cat f; stockade rm -q last; stockade run -- echo again"),
      "work\nagain\n");
  EXPECT_EQ(as(kBob, format("stockade exec {} -- echo alive", bobs)), "alive\n");
}

}  // namespace
}  // namespace stockade::test
