// Tunnels and names: promise 9.

#include <sys/socket.h>

#include "common/json.h"
#include "common/sockets.h"
#include "common/text.h"
#include "tests/support/origin.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

class Egress : public Sites {
 protected:
  // As the world's resolver. Every name is 10.83.0.1, and each is written to ../outside/queries.
  void start_name_server() {
    start_server({"python3", "-uc", R"(if 1:
      import socket
      s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.bind(("127.0.0.1", 53)); print()
      while 1:
        q, peer = s.recvfrom(512); is_a = q[-3] == 1
        if is_a: open("../outside/queries", "a").write(q[13:13 + q[12]].decode() + "\n")
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x0a\x53\0\1" * is_a
        s.sendto(q[:2] + bytes([0x81, 0x80, 0, 1, 0, is_a, 0, 0, 0, 0]) + q[12:] + answer, peer))"});
  }
};

TEST_F(Egress, AGrantedHostIsReachedAndAnotherIsReportedWithItsCure) {
  const std::string script =
      format("curl -s $HTTP $HTTPS; curl -s other.test:{}; true", http_port_);
  const Outcome outcome = run(granted(), script);
  EXPECT_TRUE(printed(outcome, "hello\nhello\n"));
  EXPECT_EQ(denial_of(outcome, "other.test")["cure"].text(), "--allow other.test");
  EXPECT_TRUE(contains(outcome.err, "cure: --allow other.test"));
  EXPECT_EQ(events("connection").size(), 2);
  EXPECT_EQ(events("connection").at(0)["addresses"].texts(), Words{"127.0.0.1"});
  EXPECT_EQ(events("denial").size(), 1);
  EXPECT_GT(outcome.result["usage"]["received_bytes"].integer(), 500);
  EXPECT_EQ(stockade({"verify", "last"}).code, 0);
  EXPECT_TRUE(
      printed(run(granted({"--allow", "*.TEST.:" + http_port_}), script), "hello\nhello\nhello\n"));
}

TEST_F(Egress, ADeniedNameIsRecordedWithNoGrantAtAll) {
  const Outcome outcome = run("curl -s other.test; true");
  EXPECT_EQ(denial_of(outcome, "other.test")["count"].integer(), 1);
}

TEST_F(Egress, OtherPortsAndDenialsBeatAGrant) {
  const Outcome other_port =
      run(mapped({"--allow", "api.test:" + https_port_}), "curl -s $HTTP $HTTPS");
  EXPECT_EQ(other_port.out, "hello\n");
  EXPECT_EQ(denial_of(other_port, "api.test:" + http_port_)["cure"].text(),
            "--allow api.test:" + http_port_);
  for (const std::string& denied :
       Words{"api.test", "*.test", "127.0.0.0/8", "api.test:" + http_port_})
    EXPECT_TRUE(was_denied(run(granted({"--deny", denied}), "curl -s $HTTP"), "network.deny"))
        << denied;
  EXPECT_EQ(seen().size(), 1);
}

TEST_F(Egress, AddressesAndRangesOfBothFamilies) {
  const std::string script = format("curl -s 10.83.0.1:{0} '[fd83::1]:{0}'; true", http_port_);
  const Outcome ungranted = run(
      granted({"--allow", "*:*", "--allow", "0.0.0.0/0:*", "--allow", "[fd84::/16]:*"}), script);
  EXPECT_TRUE(printed(ungranted, ""));
  EXPECT_FALSE(denial_of(ungranted, format("[fd83::1]:{}", http_port_)).is_null());
  EXPECT_FALSE(denial_of(ungranted, format("10.83.0.1:{}", http_port_)).is_null());
  EXPECT_TRUE(
      printed(run({"--allow", "10.83.0.0/16:*", "--allow", "[fd83::1]:" + http_port_}, script),
              "hello\nhello\n"));
  EXPECT_TRUE(printed(run(granted({"--host", "api.test=fd83::1"}), "curl -s $HTTP"), "hello\n"));
}

TEST_F(Egress, ANameThatResolvesToAPrivateAddressNeedsItsOwnGrant) {
  start_name_server();
  const std::string script =
      format("curl -s asked.test:{0} listed.test:{0} denied.example.org; true", http_port_);
  const Outcome outcome = run({"--allow", "*.test:*"}, script);
  EXPECT_TRUE(printed(outcome, ""));
  EXPECT_EQ(denial_of(outcome, "asked.test:" + http_port_)["cure"].text(),
            "--host asked.test=10.83.0.1");
  EXPECT_TRUE(seen().empty());
  EXPECT_TRUE(
      printed(run({"--allow", "*.test:*", "--allow", "10.83.0.1:*"}, script), "hello\nhello\n"));
  EXPECT_EQ(host("cat ../outside/queries"), "asked\nasked\n");
}

TEST_F(Egress, NodeAndJavaNeedNoSettings) {
  write("Get.java", R"(class Get { public static void main(String[] a) throws Exception {
                         new java.net.URL(a[0]).openStream().transferTo(System.out); } })");
  EXPECT_TRUE(printed(
      run(granted(),
          R"(env -i node -e "fetch('$HTTP').then(r => r.text()).then(t => process.stdout.write(t));"
                                        env -i java Get.java $HTTP)"),
      "hello\nhello\n"));
  EXPECT_EQ(events("connection").size(), 2);
}

TEST_F(Egress, ANamesAddressLooksPublicAndUdpFailsAtOnce) {
  EXPECT_TRUE(printed(run_words(granted(), {"python3", "-c", R"(if 1:
    import ipaddress, socket
    found = socket.getaddrinfo("api.test", 53, socket.AF_INET, flags=socket.AI_ADDRCONFIG)[0][4]
    print(ipaddress.ip_address(found[0]).is_global)
    s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(20); s.connect(found); s.send(b"x")
    try: s.recv(1)
    except ConnectionRefusedError: print("refused"))"}),
                      "True\nrefused\n"));
}

TEST_F(Egress, SshWorks) {
  const uint16_t port = local_address(listen_at({kLoopback4, 0}).get()).port;
  start_server({"python3", "-uc",
                format(R"(if 1:
    import asyncio, asyncssh
    class Open(asyncssh.SSHServer):
      def begin_auth(self, user): return False
    def run(process): process.stdout.write(process.command + "\n"); process.exit(0)
    async def main():
      await asyncssh.create_server(Open, "127.0.0.1", {}, process_factory=run,
                                   server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")])
      print(); await asyncio.Event().wait()
    asyncio.run(main()))",
                       port)});
  EXPECT_TRUE(
      printed(run(granted(), format("ssh -p {} -o StrictHostKeyChecking=no api.test greet", port)),
              "greet\n"));
}

TEST_F(Egress, AHostOrServerNameThatDiffersIsRefused) {
  for (const Words& flags : {Words{}, Words{"--inspect"}}) {
    for (const std::string& script :
         Words{"curl -sf -H 'Host: other.test' $HTTP",
               "curl -sf --request-target http://other.test/ $HTTP",
               format("curl -sk --connect-to ::api.test: https://other.test:{}", https_port_)}) {
      const Outcome outcome = run(granted(flags), script);
      EXPECT_TRUE(was_denied(outcome, "another host, \"other.test")) << script;
      EXPECT_NE(outcome.code, 0);
    }
  }
  const std::string by_address =
      format("curl -s --resolve other.test:{0}:10.83.0.1 https://other.test:{0}", https_port_);
  EXPECT_TRUE(was_denied(run({"--allow", "10.83.0.1:*", "--deny", "other.test"}, by_address),
                         "another host"));
  EXPECT_TRUE(seen().empty());
  EXPECT_TRUE(printed(run({"--allow", "10.83.0.1:*"}, by_address), "hello\n"));
}

TEST_F(Egress, APublishedPortReachesAServerOnEitherLoopbackAddress) {
  for (const char* address : {"127.0.0.1", "::1"}) {
    write("index.html", "inside\n");
    Child task = start(
        granted({"--publish", "18080:8000"}),
        format("python3 -um http.server -b {} 8000 & read go; curl -s api.test:18080", address));
    task.await_output("Serving");
    EXPECT_EQ(host("curl -s 127.0.0.1:18080 '[::1]:18080'"), "inside\ninside\n");
    EXPECT_EQ(try_host("curl -s 10.83.0.1:18080").code, 7);
    EXPECT_TRUE(refused(run({"--publish", "18080:1"}, "echo ran"), {"network.publish", "18080"}));
    EXPECT_TRUE(was_denied(finish(task, "\n"), "publishes"));
  }
}

TEST_F(Egress, AnUpstreamProxyIsUsedAndItsPasswordIsNotShown) {
  const std::string proxy = "http://me:proxy%2Fpassword@127.0.0.1:" + proxy_port_;
  const std::string script = format("curl -s https://api.test:{}; env", https_port_);
  EXPECT_TRUE(contains(run({"--allow", "api.test:*"}, script).err, "api.test does not resolve"));
  environment_.push_back("https_proxy=" + proxy);
  for (const Words& flags : {Words{}, Words{"--inspect"}}) {
    const Outcome outcome = run(Words{"--allow", "api.test:*"} + flags, script);
    EXPECT_TRUE(outcome.out.starts_with("hello\n")) << outcome;
    EXPECT_FALSE(contains(outcome.all(), "password"));
    EXPECT_TRUE(events("connection").at(0)["by_proxy"].flag());
  }
  EXPECT_EQ(try_host("grep -rl password ../state").out, "");
  EXPECT_TRUE(refused(run({"--allow", "api.test", "--env", "https_proxy"}, "env"),
                      {"https_proxy", "secret"}));
  configure(format("upstream_proxy = 'http://me:wrong@127.0.0.1:{}'", proxy_port_));
  EXPECT_TRUE(contains(run({"--allow", "api.test:*"}, script).err, "answered 407"));
}

TEST_F(Egress, UploadCountsEveryByteOnEveryRoute) {
  std::atomic<size_t> received = 0;
  const Server sink([&](int connection) {
    std::array<char, 4096> bytes;
    for (ssize_t count = 0; (count = read(connection, bytes.data(), bytes.size())) > 0;)
      received += count;
  });
  const std::string send =
      "for i in 1 2 3; do head -c 40000 /dev/zero >/dev/tcp/api.test/" + sink.port() + "; done";
  const Outcome outcome = run_words(granted({"--upload", "100000"}), {"bash", "-c", send});
  EXPECT_EQ(outcome.result["limit"].text(), "upload");
  EXPECT_EQ(outcome.result["usage"]["sent_bytes"].integer(), 100'000);
  EXPECT_LE(received, 100'000);
  EXPECT_EQ(run_words(granted({"--upload", "120000"}), {"bash", "-c", send}).code, 0);
  EXPECT_EQ(run(granted({"--upload", "100K", "--inspect"}),
                "head -c 1M /dev/zero | curl -s -T - $HTTPS/hash")
                .code,
            137);
}

TEST_F(Egress, ConnectionsAreCapped) {
  const Fd idle = listen_at({kLoopback4, 0});
  write("flood.py", format(R"(if 1:
    import resource, select, socket
    resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
    held = []
    for _ in range(100):
      try: held.append(socket.create_connection(("api.test", {})))
      except ConnectionResetError: pass
    select.select(held, [], [], 20))",
                           local_address(idle.get()).port));
  const Outcome outcome = try_host(format("ulimit -n 400; $S {} -- python3 flood.py",
                                          join(mapped({"--allow", "'api.test:*'"}), " ")));
  EXPECT_TRUE(contains(outcome.err, "the task has 66 connections open")) << outcome;
}

TEST_F(Egress, ChecksHaveNoNetwork) {
  const Outcome outcome = run(granted({"--check", "curl -s $HTTP"}), "curl -s $HTTP");
  EXPECT_EQ(outcome.status(), "verify_failed");
  EXPECT_EQ(seen().size(), 1);
}

}  // namespace
}  // namespace stockade::test
