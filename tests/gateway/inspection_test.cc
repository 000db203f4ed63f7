// Inspected hosts: HTTP/1.1, HTTP/2 and WebSocket.

#include "base/os/caller.h"
#include "base/text.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

constexpr const char* kRules = R"(
  [[network.rules]]
  host = "api.test"
  methods = ["get"]
  paths = ["/repos/acme/**", "/redirect"])";

class Inspection : public Sites {
 protected:
  // The status line that comes of sending `bytes` to the site.
  Outcome send_raw(const std::string& bytes) {
    return run_words(
        granted({"--inspect"}),
        {"bash", "-c", format("exec 3<>/dev/tcp/api.test/{}; cat >&3; head -c 12 <&3", http_port_)},
        bytes);
  }
};

TEST_F(Inspection, RulesHoldForEachRequestOfAConnectionInEachVersion) {
  const std::string nginx = start_nginx();
  const std::vector<std::pair<std::string, std::string>> routes = {
      {"$HTTP", "1.1"}, {"$HTTPS", "1.1"}, {"$HTTPS", "2"}, {nginx, "1.1"}, {nginx, "2"}};
  for (const auto& [url, version] : routes) {
    const std::string curl =
        format("-s --http{} --path-as-is -w '%{{http_code}}/%{{http_version}} '", version);
    std::string script = "curl " + curl;
    for (const char* path : {"repos/acme/a", "repos/other", "repos/acme/../b",
                             "repos/acme/%2e%2e/b", "repos/acme/..%2fb", "repos/acme/b?c"})
      script += format(" -o /dev/null {}/{}", url, path);
    const Outcome outcome =
        run(with_policy(kRules),
            format("{} --next {} -o /dev/null -d x {}/repos/acme/a", script, curl, url));
    EXPECT_EQ(outcome.out,
              format("200/{0} 403/{0} 403/{0} 403/{0} 403/{0} 200/{0} 403/{0} ", version))
        << url << outcome;
    EXPECT_EQ(events("request").size(), 2);
    EXPECT_EQ(events("denial").size(), 5);
    EXPECT_EQ(events("connection").size(), 1);
  }
  EXPECT_EQ(seen().size(), 2 * routes.size());
}

TEST_F(Inspection, ARedirectGetsNoTrust) {
  for (const std::string& elsewhere : Words{"/private", "http://other.test:" + http_port_})
    EXPECT_NE(run(with_policy(kRules), format("curl -sfL $HTTPS/redirect?{}", elsewhere)).code, 0);
  EXPECT_EQ(seen().size(), 2);
  EXPECT_TRUE(
      printed(run(with_policy(kRules), "curl -sfL $HTTPS/redirect?/repos/acme/a"), "hello\n"));
}

TEST_F(Inspection, EveryClientAcceptsTheCertificate) {
  write("Get.java", R"(class Get { public static void main(String[] a) throws Exception {
                         new java.net.URL(a[0]).openStream().transferTo(System.out); } })");
  write("../outside/files/package/package.json", R"({"name": "dep", "version": "1.0.0"})");
  write("../outside/files/package/index.js", "console.log('npm')");
  write("../outside/files/dep.py", "print('pip')");
  write("../outside/files/dep-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: dep\nVersion: 1\n");
  write("../outside/files/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
  write("../outside/files/dep-1.dist-info/RECORD", "");
  host(R"(cd ../outside/files; tar -czf dep.tgz package; mkdir -p simple/dep
          python3 -m zipfile -c simple/dep/dep-1-py3-none-any.whl dep.py dep-1.dist-info
          git init -q source; cd source; echo git >file; git add .
          git -c user.name=a -c user.email=a@example.org commit -qm first; git update-server-info)");
  const std::string url = start_nginx();
  const std::string script = R"(set -e; exec 4>&1 >&2
    curl -s $URL >&4
    git clone -q $URL/files/source/.git cloned; cat cloned/file >&4
    python3 -m pip install -q --index-url $URL/files/simple --target lib dep; python3 lib/dep.py >&4
    npm install --no-audit --no-update-notifier --prefix . $URL/files/dep.tgz; node node_modules/dep >&4
    node -e "fetch('$URL').then(r => r.text()).then(t => process.stdout.write(t));" >&4
    java Get.java $URL >&4
    openssl s_client -connect ${URL#*//} </dev/null >leaf.pem; openssl verify -x509_strict leaf.pem >&4
    openssl x509 -issuer -noout <leaf.pem | cut -c1-17 >&4)";
  for (const bool is_inspected : {true, false}) {
    EXPECT_TRUE(printed(
        run(granted({"--env", "URL=" + url, is_inspected ? "--inspect" : "--quiet"}), script),
        format("hello\ngit\npip\nnpm\nhello\nhello\nleaf.pem: OK\nissuer=CN = {}\n",
               is_inspected ? "Stock" : "root")));
  }
}

TEST_F(Inspection, TheAuthorityIsOneTasksAndItsKeyIsNotThere) {
  const std::string script =
      "tail -n 3 $NODE_EXTRA_CA_CERTS; ! grep -rl 'PRIVATE KEY' /run /etc/ssl/certs/*.crt";
  const Outcome first = run(granted({"--inspect"}), script);
  EXPECT_EQ(first.code, 0);
  EXPECT_NE(first.out, run(granted({"--inspect"}), script).out);
  EXPECT_TRUE(was_denied(run(granted({"--inspect"}), "curl -s --cacert /dev/stdin $HTTPS",
                             host("cat ../outside/root.pem")),
                         "handshake failed"));
}

TEST_F(Inspection, AnUpstreamThatIsNotWhoItShouldBeGetsNothing) {
  const std::string wrong_name = format("curl -s https://third.test:{}", https_port_);
  EXPECT_TRUE(was_denied(
      run({"--inspect", "--allow", "third.test:*", "--host", "third.test=127.0.0.1"}, wrong_name),
      "hostname mismatch"));
  write("../state/config.toml", "");
  const Outcome outcome = run(granted({"--inspect"}), "curl -s $HTTPS");
  EXPECT_TRUE(was_denied(outcome, "not trusted"));
  EXPECT_TRUE(contains(outcome.out, "ca_files"));
  EXPECT_TRUE(seen().empty());
}

TEST_F(Inspection, WhatCannotBeReadOneWayIsRefused) {
  const std::string start = "POST /hash HTTP/1.1\r\nHost: api.test\r\n";
  const Words bad = {start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
                     start + "Transfer-Encoding: gzip\r\n\r\n",
                     start + "Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
                     start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
                     start + "Content-Length : 1\r\n\r\na",
                     start + "Host: other.test\r\n\r\n",
                     start + "X: " + std::string(70'000, 'x') + "\r\n\r\n",
                     "GET / HTTP/1.1\nHost: api.test\n\n",
                     "CONNECT other.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n",
                     "SSH-2.0-OpenSSH_9.2\r\n"};
  for (const std::string& bytes : bad) {
    const Outcome outcome = send_raw(bytes);
    EXPECT_TRUE(outcome.out.starts_with("HTTP/1.1 4")) << bytes.substr(0, 99) << outcome;
    EXPECT_EQ(outcome.result["denied"].items().size(), 1);
  }
  EXPECT_TRUE(seen().empty());
  EXPECT_EQ(
      send_raw(start + "X: " + std::string(30'000, 'x') + "\r\nContent-Length: 1\r\n\r\na").out,
      "HTTP/1.1 200");
  EXPECT_TRUE(was_denied(send_raw(start + "Transfer-Encoding: chunked\r\n\r\nz\r\n"), "bad chunk"));
}

TEST_F(Inspection, ATargetArrivesByteForByte) {
  EXPECT_EQ(
      run(granted({"--inspect"}), "curl -s --path-as-is $HTTPS/@scope%2fname/../x?a=%2F").code, 0);
  EXPECT_EQ(seen().at(0)["path"].text(), "/@scope%2fname/../x?a=%2F");
  EXPECT_EQ(events("request").at(0)["path"].text(), "/@scope%2fname/../x?a=%2F");
}

TEST_F(Inspection, LargeBodiesArriveWholeBothWays) {
  const std::string nginx = start_nginx();
  const std::string sum = host(
      "mkdir ../outside/files; head -c 20M /dev/urandom | tee big ../outside/files/big | "
      "sha256sum");
  for (const std::string& way : Words{"--http1.1 $HTTPS", "--http2 $HTTPS", "--http2 " + nginx}) {
    EXPECT_TRUE(
        printed(run(granted({"--inspect"}),
                    format("curl -s --data-binary @big {0}/hash; curl -s -T - {0}/hash <big", way)),
                sum + sum))
        << way;
  }
  EXPECT_TRUE(printed(
      run(granted({"--inspect"}),
          format("for v in 1.1 2; do curl -s --http$v {}/files/big | sha256sum; done", nginx)),
      sum + sum));
}

TEST_F(Inspection, AReaderThatStallsCostsLittleMemory) {
  const std::string nginx = start_nginx();
  host("mkdir ../outside/files; truncate -s 1G ../outside/files/big");
  Child task = start(granted({"--inspect"}), format(R"(
    for v in 1.1 2; do curl -s --http$v {0}/files/big | sleep 99 & done; sleep 2; curl -s {0}; read go)",
                                                    nginx));
  task.await_output("hello");
  for (const pid_t pid : children_of(children_of(task.pid()).at(0)))
    EXPECT_LT(std::stol(status_field(pid, "VmHWM")), 32 << 10);
  EXPECT_EQ(finish(task, "\n").code, 0);
}

TEST_F(Inspection, ManyStreamsShareAConnectionAndOutliveTheServersOwn) {
  const std::string nginx = start_nginx();
  write("../outside/files/a", "a\n");
  const Outcome outcome =
      run(granted({"--inspect"}), format("h2load -n 400 -m 20 {}/files/a", nginx));
  EXPECT_TRUE(contains(outcome.out, "400 2xx")) << outcome;
  EXPECT_LE(events("connection").size(), 4);
}

TEST_F(Inspection, ASilentStreamLivesAndABrokenOneFails) {
  const std::string seconds = environment_variable("STOCKADE_TEST_SILENCE");
  const std::string script = format(R"(for v in 1.1 2; do
    (curl -sN --http$v $HTTPS/silent?{} | grep -c data) & curl -s --http$v $HTTPS/drop >/dev/null || echo broke; done; wait)",
                                    seconds.empty() ? "3" : seconds);
  EXPECT_TRUE(printed(run(granted({"--inspect", "--time", "1h"}), script), "broke\nbroke\n2\n2\n"));
}

TEST_F(Inspection, AWebSocketPassesOnlyWhereARuleListsIt) {
  write("echo.py", R"(if 1:
    import os
    from websockets.sync.client import connect
    with connect("wss" + os.environ["HTTPS"][5:] + "/socket") as peer:
      for word in ("one", "two"): peer.send(word); print(peer.recv()))");
  EXPECT_TRUE(
      printed(run(with_python_clients(granted({"--inspect"})), "python3 echo.py"), "one\ntwo\n"));
  EXPECT_TRUE(
      was_denied(run(with_python_clients(with_policy(kRules)), "python3 echo.py"), "no rule"));
}

}  // namespace
}  // namespace stockade::test
