// Real work beside strace, and the policies that are learned from it.

#include "base/json.h"
#include "tests/support/audited.h"
#include "tests/support/origin.h"
#include "tests/support/servers.h"
#include "tests/support/world.h"

namespace stockade::test {
namespace {

class RealWork : public Scratch {
 protected:
  void check_audit(const Words& flags, const std::string& script, int least_files,
                   int least_programs) {
    const Outcome traced = run_words(flags, {"sh", "-c",
                                             "mkdir /tmp/log; exec strace -o /tmp/log/t -ff -y -xx "
                                             "-s 99999 -e trace=%file sh -ec \"$0\"",
                                             script});
    ASSERT_EQ(traced.code, 0) << traced;
    const std::string counts = host(
        format("rm -rf ../log; {0} cp last:/tmp/log ..; {0} audit last --json >../audit; python3 "
               "{1}/tests/support/against_strace.py ../log ../audit",
               world().stockade(), world().sources));
    ASSERT_FALSE(contains(counts, "lacks"));
    EXPECT_GE(std::stoi(counts), least_files);
    EXPECT_GE(std::stoi(counts.substr(counts.find(' '))), least_programs);
    EXPECT_TRUE(report({"audit", "last"})["complete"].flag());
  }

  // The task is granted all of ../outside, and uses a part of it.
  void check_audit_and_lesson(const std::string& script, int least_files, int least_programs) {
    write("../outside/canary/secret", "canary\n");
    const Words flags = {"--read", outside_};
    // Most of the files are the system's, which an ordinary user's audit has only at level trace.
    if (!world().is_privileged) check_audit(flags, script, 3, least_programs);
    check_audit(flags + Words{"--audit", world().is_privileged ? "files" : "trace"}, script,
                least_files, least_programs);

    const Outcome plain = run_words(flags, {"sh", "-ec", script});
    write("../learned.toml", stockade({"learn", "last"}).out);
    const Words learned = {"--policy", "../learned.toml"};
    EXPECT_TRUE(printed(run_words(learned, {"sh", "-ec", script}), plain.out))
        << host("cat ../learned.toml");
    EXPECT_TRUE(printed(run(flags, "cat ../outside/canary/secret"), "canary\n"));
    EXPECT_EQ(run(learned, "cat ../outside/canary/secret").out, "");
  }
};

TEST_F(RealWork, ACompile) {
  write("../outside/include/word.h", "#define WORD \"built\"");
  write("a.cc", "#include <iostream>\n#include <word.h>\nint main() { std::cout << WORD; }");
  check_audit_and_lesson("g++ -I../outside/include a.cc -o a; ./a", 150, 6);
}

TEST_F(RealWork, APythonImport) {
  write("../outside/lib/pack/__init__.py", "import asyncio, json, ssl; print('imported')");
  check_audit_and_lesson("PYTHONPATH=../outside/lib python3 -c 'import pack'", 80, 2);
}

TEST_F(RealWork, AnOfflineNpmInstall) {
  write("../outside/source/package/package.json",
        R"({"name": "word", "version": "1.0.0", "scripts": {"install": "echo >installed"}})");
  write("../outside/source/package/index.js", "console.log('required')");
  host("cd ../outside; tar -C source -czf word.tgz package");
  write("package.json", R"({"dependencies": {"word": "file:../outside/word.tgz"}})");
  check_audit_and_lesson("npm install --offline --no-audit --silent; node -e 'require(\"word\")'",
                         300, 4);
}

class Learning : public Sites {
 protected:
  Value learn(const Words& tasks) {
    write("../learned.toml", stockade(Words{"learn"} + tasks).out);
    const Value lesson = report(Words{"learn"} + tasks);
    EXPECT_TRUE(printed(stockade({"digest", "../learned.toml"}), lesson["digest"].text() + "\n"));
    return lesson["policy"];
  }
  Outcome run_learned(const std::string& script) {
    return run({"--policy", "../learned.toml"}, script);
  }
};

TEST_F(Learning, HostsAndRequestsAreAuditedAndOnlyThoseAreGranted) {
  const std::string script = "curl -s -d four $HTTPS/a $HTTPS/a; curl -s denied.test; true";
  const Outcome outcome =
      run(granted({"--allow", "other.test:*", "--inspect", "--setup", "curl -s $HTTP"}), script);
  const Value seen = report({"audit", "last"});
  const Value site = seen["hosts"].items().at(1);
  EXPECT_EQ(site["host"].text(), "api.test");
  EXPECT_EQ(site["sent"].integer() + seen["hosts"].items()[0]["sent"].integer(),
            outcome.result["usage"]["sent_bytes"].integer());
  EXPECT_GT(site["received"].integer(), 12);
  const Value request = entry_of(seen["requests"], "method", "POST");
  EXPECT_EQ(request["count"].integer(), 2);
  EXPECT_EQ(request["status"].integer(), 200);
  EXPECT_EQ(request["pid"].integer(), site["pid"].integer());

  const Value policy = learn({"last"});
  EXPECT_EQ(policy["network"]["allow"].texts(), Words{"api.test:" + https_port_});
  EXPECT_EQ(policy["setup"]["allow"].texts(), Words{"api.test:" + http_port_});
  EXPECT_FALSE(contains(to_json(policy), "denied.test"));
  EXPECT_TRUE(contains(host("grep '^#' ../learned.toml"), "--allow denied.test"));
  EXPECT_TRUE(printed(run_learned(script), "hello\nhello\n"));
  EXPECT_TRUE(was_denied(run_learned("curl -s other.test:" + http_port_), "not granted"));
}

TEST_F(Learning, GrantsShrinkToTheUseOfAllTheRuns) {
  host(
      "cd ../outside; mkdir -p in/links out/a out/b idle; echo 1 >in/one; echo 2 >in/two; echo 3 "
      ">in/three; ln -s ../two in/links/second");
  const Words flags = {"--read",  "../outside/in",   "--write", "../outside/out",
                       "--write", "../outside/idle", "--hide",  ".env"};
  const std::string first = "cat ../outside/in/one; echo >../outside/out/a/new";
  const std::string second = "cat ../outside/in/links/second";
  run(flags + Words{"--name", "a"}, first);
  run(flags + Words{"--name", "b"}, second);
  const Value policy = learn({"a", "b"});
  EXPECT_EQ(policy["files"]["read"].texts(),
            (Words{"../outside/in/links", "../outside/in/one", "../outside/in/two"}));
  EXPECT_EQ(policy["files"]["write"].texts(), Words{"../outside/out/a"});
  EXPECT_EQ(policy["files"]["mode"].text(), "read-only");
  EXPECT_EQ(policy["files"]["hide"].texts(), Words{".env"});
  EXPECT_EQ(policy["limits"]["output"].text(), "1MiB");
  EXPECT_TRUE(printed(run_learned(first + "; " + second), "1\n2\n"));
  EXPECT_EQ(run_learned("cat ../outside/in/three").out, "");
  EXPECT_EQ(run_learned("head -c 2000000 /dev/zero").status(), "limit");

  run(flags + Words{"--audit", "basic"}, first);
  EXPECT_EQ(learn({"last"})["files"]["write"].texts().size(), 2);
}

TEST_F(Learning, OneRunsLimitsDoNotStopAnotherAndNothingInUseIsDropped) {
  host("mkdir ../outside/start ../outside/sockets");
  const Server local(Server::saying("local\n"), outside_ + "/sockets/s");
  const std::string script =
      "head -c 3000000 /dev/zero >&2; curl -s $HTTP; curl -s --http0.9 --unix-socket ../sockets/s "
      "x; true";
  run({"--name", "a", "--output", "1M", "--deny", "api.test"}, "true");
  run(granted({"--name", "b", "--read", "../outside/start", "--cwd", "../outside/start", "--write",
               "../outside/sockets"}),
      script);
  learn({"a", "b"});
  EXPECT_TRUE(run_learned(script).out.starts_with("hello\n"));
  EXPECT_EQ(local.connections(), 2);
}

TEST_F(Learning, ATasksTextCannotGrantItselfAnything) {
  const std::string odd = "x\"]\nwrite = [\"\x7f";
  write("../outside/in/" + odd, "odd");
  write("../outside/in/sub/\xff", "bytes");
  const std::string script =
      "cat ../outside/in/sub/\xff " + shell_quoted("../outside/in/" + odd) + "\n#\nnested = true\n";
  run_words({"--read", "../outside/in"}, {"bash", "-c", script});
  const Value policy = learn({"last"});
  EXPECT_TRUE(policy["files"]["write"].is_null());
  EXPECT_EQ(run_words({"--policy", "../learned.toml"}, {"bash", "-c", script}).out, "bytesodd");
}

}  // namespace
}  // namespace stockade::test
