// Tunnels and names: promise 9.

#include <sys/socket.h>
#include <algorithm>

#include "base/json.h"
#include "base/os/sockets.h"
#include "base/path.h"
#include "base/text.h"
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

// dnsmasq is the world's resolver, and dig is the client.
class Lookups : public Egress {
 protected:
  void SetUp() override {
    Egress::SetUp();
    const std::string part(250, 'x');
    write("../outside/dnsmasq.conf", format(R"(
      no-resolv
      no-hosts
      bind-interfaces
      listen-address=127.0.0.1
      log-queries
      log-facility=-
      local=/test/
      host-record=api.test,10.83.0.1,fd83::1
      host-record=db.api.test,10.83.0.2
      srv-host=_db._tcp.api.test,db.api.test,5432,1,2
      mx-host=api.test,db.api.test,7
      txt-record=api.test,one,two
      txt-record=_dmarc.api.test,policy
      txt-record=other.test,other
      txt-record=big.test,{0},{0},{0}
      txt-record=big.test,{0},{0},{0},y
      cname=alias.test,api.test
      caa-record=api.test,0,issue,ca.example.org
      naptr-record=api.test,1,2,s,SIP+D2T,,_db._tcp.api.test
      dns-rr=api.test,2,026e73047465737400
      dns-rr=api.test,65,00010000010003026832000400040a530001)",
                                            part));
    start_server(
        {"sh", "-c", "echo; exec dnsmasq -d -C ../outside/dnsmasq.conf 2>../outside/queries"});
    ASSERT_TRUE(
        eventually([&] { return contains(try_host("cat ../outside/queries").out, "cache"); }));
  }

  // The questions that have reached it, as "TXT api.test".
  std::string queries() const {
    return host(R"(sed -nE 's/.*query\[(.*)\] (.*) from.*/\1 \2/p' ../outside/queries)");
  }
};

TEST_F(Lookups, TheUsualTypesAreAnsweredAsOutsideOverUdpAndTcp) {
  const Words grants = {"--allow", "api.test", "--allow", "alias.test",
                        "--allow", "big.test", "--allow", "10.83.0.2:5432"};
  for (const char* way : {"+notcp", "+tcp"}) {
    const std::string script = format(
        "dig {} +short _db._tcp.api.test SRV api.test TXT api.test MX api.test NS api.test CAA "
        "api.test NAPTR _dmarc.api.test TXT alias.test CNAME alias.test TXT big.test TXT -x "
        "10.83.0.2",
        way);
    const std::string expected = host(script);
    EXPECT_EQ(std::ranges::count(expected, '\n'), 13) << expected;
    const Outcome outcome = run(grants, script);
    EXPECT_TRUE(printed(outcome, expected)) << way;
    EXPECT_TRUE(outcome.result["denied"].items().empty());
    EXPECT_EQ(events("lookup").at(0)["name"].text(), "_db._tcp.api.test");
    EXPECT_EQ(events("lookup").at(0)["record"].text(), "SRV");
  }
  EXPECT_TRUE(contains(run(grants, "dig _none._tcp.api.test SRV").out, "NXDOMAIN"));
  EXPECT_EQ(stockade({"verify", "last"}).code, 0);
}

TEST_F(Lookups, ALearnedPolicyKeepsThem) {
  const std::string script = "dig +short _db._tcp.api.test SRV";
  run({"--allow", "api.test", "--allow", "other.test"}, script);
  const std::string learned = stockade({"learn", "last"}).out;
  EXPECT_FALSE(contains(learned, "other.test"));
  write("../learned.toml", learned);
  EXPECT_TRUE(printed(run({"--policy", "../learned.toml"}, script), "1 2 5432 db.api.test.\n"));
}

TEST_F(Lookups, NoRealAddressComesIn) {
  const std::string script =
      "dig api.test HTTPS api.test MX _db._tcp.api.test SRV api.test AAAA api.test ANY api.test A";
  for (const char* part : {"ipv4hint=10.83.0.1", "10.83.0.2", "fd83::1"})
    EXPECT_TRUE(contains(host(script), part));
  const Outcome outcome = run({"--allow", "api.test"}, script);
  EXPECT_TRUE(contains(outcome.out, "alpn=\"h2\""));
  for (const char* part : {"10.83.", "fd83"}) EXPECT_FALSE(contains(outcome.out, part));
  EXPECT_TRUE(printed(run({"--allow", "api.test"}, "dig +short -x $(dig +tcp +short api.test)"),
                      "api.test.\n"));
}

TEST_F(Lookups, WhatIsNotGrantedCausesNoOutsideQuery) {
  const std::string script =
      "for way in +tcp +notcp; do dig $way +short other.test TXT _db._tcp.other.test SRV "
      "data.api.test TXT _a._b.api.test TXT _a-label-of-much-data._tcp.api.test SRV api.test "
      "TYPE999 -x 10.83.0.1; dig $way +short -c CH -t TXT api.test; done; dig +short aPi.TEst MX";
  const Outcome outcome = run({"--allow", "api.test"}, script);
  EXPECT_TRUE(printed(outcome, "7 db.api.test.\n"));
  EXPECT_EQ(denial_of(outcome, "other.test")["cure"].text(), "--allow other.test");
  EXPECT_TRUE(printed(run({"--allow", "api.test", "--ask"}, script), "7 db.api.test.\n"));
  EXPECT_EQ(queries(), "MX api.test\nMX api.test\n");
}

TEST_F(Lookups, NamesOfServicesAreFewAndCountAsUploads) {
  const std::string script = "dig +short $(seq -f '_%02g._tcp.api.test SRV' 40)";
  EXPECT_TRUE(was_denied(run({"--allow", "api.test"}, script), "32 names of services"));
  EXPECT_EQ(std::ranges::count(queries(), '\n'), 32);
  const size_t name_size = std::string("_01._tcp.api.test").size();
  const Outcome limited =
      run({"--allow", "api.test", "--upload", std::to_string((3 * name_size) + 1)}, script);
  EXPECT_EQ(limited.result["limit"].text(), "upload");
  EXPECT_EQ(std::ranges::count(queries(), '\n'), 32 + 3);
}

TEST_F(Lookups, ARevocationOrAPrivateFileStopsThem) {
  write("secret", "x");
  const Outcome outcome = run({"--allow", "api.test", "--private", "secret"},
                              "dig +short api.test MX; cat secret; dig +short api.test TXT");
  EXPECT_TRUE(printed(outcome, "7 db.api.test.\nx"));
  EXPECT_TRUE(was_denied(outcome, "private file"));
  const std::string id = detach({"--allow", "api.test:443", "--allow", "other.test"});
  stockade({"revoke", id, "api.test:443"});
  EXPECT_TRUE(printed(stockade({"exec", id, "--", "dig", "+short", "api.test", "TXT",
                                "_db._tcp.api.test", "SRV", "other.test", "TXT"}),
                      "\"other\"\n"));
  stockade({"cancel", id});
  EXPECT_EQ(queries(), "MX api.test\nTXT other.test\n");
}

// Debian's Squid with its stock rules for ports, and a password. Only Squid can resolve the names.
class Squid : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    const uint16_t port = local_address(listen_at({kLoopback4, 0}).get()).port;
    write("../outside/hosts", "10.83.0.1 api.test other.test\n");
    write("../outside/squid.conf", format(R"(
      http_port 127.0.0.1:{1}
      hosts_file {0}/hosts
      pid_filename none
      access_log none
      cache_log /dev/null
      netdb_filename none
      pinger_enable off
      visible_hostname proxy.test
      shutdown_lifetime 0 seconds
      memory_cache_shared off
      unlinkd_program /bin/cat
      err_page_stylesheet {2}/etc/squid/errorpage.css
      auth_param basic program {2}/usr/lib/squid/basic_fake_auth
      auth_param basic children 1
      acl me proxy_auth me
      http_access deny !me
      )",
                                          outside_, port, programs("debian")));
    host(format("grep -E '^(acl|http_access) ' {} >>../outside/squid.conf",
                programs("debian/etc/squid/squid.conf")));
    Launch squid = launch({"unshare", "--user", "--map-user=1", "--map-group=1",
                           programs("debian/usr/sbin/squid"), "-N", "-n", "s" + base_name(base_),
                           "-f", outside_ + "/squid.conf"});
    squid_ = std::make_unique<Child>(squid);
    proxy_ = format("http://me:password@127.0.0.1:{}", port);
    ASSERT_TRUE(eventually([&] {
      return try_host(format("curl -sf -x {} api.test:{}", proxy_, http_port_)).code == 0;
    }));
    host("rm ../outside/requests.jsonl");
    configure(format("upstream_proxy = '{}'", proxy_));
  }

  void TearDown() override {
    squid_->kill(SIGINT);
    squid_->finish();
    Sites::TearDown();
  }

  std::unique_ptr<Child> squid_;
  std::string proxy_;
};

TEST_F(Squid, PlainHttpIsForwardedToPort80AndOthers) {
  write("index.html", "eighty\n");
  start_server({"python3", "-um", "http.server", "-b", "10.83.0.1", "80"});
  const std::string script = format(
      "curl -s api.test api.test:{0} api.test:{0}; seq 99999 | curl -s -T - api.test:{0}/hash; "
      "curl -so /dev/null -w '%{{http_code}}' api.test/missing",
      http_port_);
  const std::string expected = host(format("export http_proxy={}; {}", proxy_, script));
  EXPECT_TRUE(expected.starts_with("eighty\nhello\nhello\n") && expected.ends_with("404"));
  for (const Words& flags : {Words{}, Words{"--inspect"}}) {
    const Outcome outcome = run(Words{"--allow", "api.test:*"} + flags, script);
    EXPECT_TRUE(printed(outcome, expected));
    EXPECT_FALSE(contains(outcome.err, "cannot reach"));
    EXPECT_TRUE(events("connection").at(0)["by_proxy"].flag());
  }
  for (const Value& request : seen())
    EXPECT_TRUE(request["headers"]["proxy-authorization"].is_null());
  EXPECT_TRUE(
      contains(run({"--allow", "api.test:*"}, "curl -s https://api.test:" + https_port_).err,
               "the upstream proxy answered 403"));
}

TEST_F(Squid, ALaterRequestReachesNoOtherHost) {
  write("two.py", R"(if 1:
    import http.client, sys
    for target, host in [("/", "api"), ("/", "other"), ("http://other.test:%s/" % sys.argv[1], "other")]:
      link = http.client.HTTPConnection("api.test", int(sys.argv[1]))
      link.request("GET", "/"); link.getresponse().read()
      link.request("GET", target, headers={"Host": f"{host}.test:{sys.argv[1]}"})
      print(link.getresponse().status))");
  const Outcome outcome = run({"--allow", "api.test:*"}, "python3 two.py " + http_port_);
  EXPECT_TRUE(printed(outcome, "200\n403\n403\n"));
  EXPECT_TRUE(was_denied(outcome, "another host"));
  EXPECT_EQ(seen().size(), 4);
}

TEST_F(Squid, NoReplyShowsItsPassword) {
  const std::string token = "bWU6cGFzc3dvcmQ";
  const std::string script = format(
      "curl -si -X TRACE -H 'Max-Forwards: 0' api.test:{}; curl -si api.test:1025 api.test:25",
      http_port_);
  // Squid may quote the request in these replies, and only its later versions mask the password.
  const std::string direct = host(format("export http_proxy={}; {}", proxy_, script));
  for (const char* part : {"Proxy-Authorization", "ERR_CONNECT_FAIL"})
    EXPECT_TRUE(contains(direct, part));
  const Outcome outcome = run({"--allow", "api.test:*"}, script);
  for (const std::string& part : Words{token, "Proxy-Authorization", "ERR_CONNECT_FAIL"})
    EXPECT_FALSE(contains(outcome.all(), part));
  for (const char* part : {"TRACE would", "answered 503", "answered 403"})
    EXPECT_TRUE(contains(outcome.out, part));
  EXPECT_EQ(try_host(format("grep -rl {} ../state", token)).out, "");
}

}  // namespace
}  // namespace stockade::test
