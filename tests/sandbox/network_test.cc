#include <sys/socket.h>
#include <unistd.h>

#include <random>

#include "base/os/sockets.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

class Network : public Scratch {
 protected:
  static pid_t gateway_of(const Child& task) {
    for (const pid_t pid : children_of(children_of(task.pid()).at(0))) {
      if (name_of(pid) == "stockade-gatewa") return pid;
    }
    return 0;
  }
};

TEST_F(Network, OnlyTheGrantedPortIsReached) {
  const Server granted(Server::saying("banner\n"));
  const Server other(Server::saying("other\n"));
  const std::string script =
      format("/probe connect {}; /probe connect {}", granted.port(), other.port());
  EXPECT_EQ(run(with_probe(), script).out, "ECONNREFUSED\nECONNREFUSED\n");
  EXPECT_EQ(granted.connections(), 0);
  EXPECT_EQ(run(with_probe({"--allow", granted.grant()}), script).out, "banner\nECONNREFUSED\n");
  EXPECT_EQ(other.connections(), 0);
}

TEST_F(Network, ANamedServerMaySpeakFirstAndTheTaskKeepsTheSamePort) {
  const Server granted(Server::saying("banner\n"));
  const Server other(Server::saying("other\n"));
  const std::string script = format(R"(
    perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => {0}, Listen => 1); fork and exit; print {{$s->accept}} "own\n"'
    cat </dev/tcp/api.test/{0}; cat </dev/tcp/127.0.0.1/{0}; cat </dev/tcp/api.test/{1})",
                                    granted.port(), other.port());
  const Outcome outcome =
      run_words({"--host", "api.test=127.0.0.1", "--allow", "api.test:" + granted.port()},
                {"bash", "-c", script});
  EXPECT_EQ(outcome.out, "banner\nown\n") << outcome;
  EXPECT_FALSE(denial_of(outcome, "api.test:" + other.port()).is_null());
  EXPECT_EQ(other.connections(), 0);
}

TEST_F(Network, AnIpv6AddressCanBeGranted) {
  const Fd listener = listen_at({Address::parse("fd83::1").value(), 4321});
  EXPECT_EQ(
      run_words({"--allow", "[fd83::1]:4321"}, {"bash", "-c", "echo hi >/dev/tcp/fd83::1/4321"})
          .code,
      0);
  EXPECT_EQ(read_all(Fd(accept(listener.get(), nullptr, nullptr)).get()), "hi\n");
}

TEST_F(Network, ThereIsALoopbackAndNoRoute) {
  EXPECT_TRUE(printed(run({"--allow", "localhost:80"},
                          "ls /sys/class/net; ip route; getent hosts localhost | wc -l"),
                      "lo\n1\n"));
}

TEST_F(Network, EitherLoopbackAddressReachesAServerOnEither) {
  for (const char* host_address : {"127.0.0.1", "::1"}) {
    const Server server(Server::saying("hi\n"), host_address);
    EXPECT_TRUE(printed(
        run_words({"--allow", server.grant()},
                  {"bash", "-c",
                   format("cat </dev/tcp/127.0.0.1/{0}; cat </dev/tcp/::1/{0}", server.port())}),
        "hi\nhi\n"));
  }
}

TEST_F(Network, BytesAndHalfClosePassBothWays) {
  const Server echo_at_end([](int connection) { write_all(connection, read_all(connection)); });
  std::mt19937 random(6);
  std::string bytes(8 << 20, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  const Outcome outcome =
      run({"--allow", echo_at_end.grant()},
          format("perl -MIO::Socket -e '$s = IO::Socket::INET->new(\"127.0.0.1:{}\"); "
                 "undef $/; print $s <STDIN>; shutdown $s, 1; print <$s>'",
                 echo_at_end.port()),
          bytes);
  EXPECT_TRUE(outcome.out == bytes) << outcome.err;
}

TEST_F(Network, WhatATaskSendsJustBeforeItEndsArrives) {
  std::atomic<size_t> received = 0;
  const Server slow([&](int connection) {
    usleep(100'000);
    received += read_all(connection).size();
  });
  size_t sent = 0;
  for (const size_t size : {2, 2, 2, 2, 2, 5'000'000}) {
    const std::string send =
        format("head -c {} /dev/zero >/dev/tcp/127.0.0.1/{}", size, slow.port());
    EXPECT_EQ(run_words({"--allow", slow.grant()}, {"bash", "-c", send}).code, 0);
    sent += size;
  }
  EXPECT_TRUE(eventually([&] { return received == sent; })) << received;
}

TEST_F(Network, AnUploadThatATimeOutCutsShortIsReset) {
  std::atomic<int> error = 0;
  const Server server([&](int connection) {
    std::array<char, 16> bytes;
    ssize_t count = 0;
    while ((count = read(connection, bytes.data(), bytes.size())) > 0) usleep(20'000);
    error = count < 0 ? errno : -1;
  });
  run_words(
      {"--allow", server.grant(), "--time", "2"},
      {"bash", "-c", "exec 3>/dev/tcp/127.0.0.1/" + server.port() + "; echo part >&3; sleep 99"});
  EXPECT_TRUE(eventually([&] { return error != 0; }));
  EXPECT_EQ(error, ECONNRESET);
}

TEST_F(Network, ABrokenOrAbsentServerLooksBrokenAndNotFinished) {
  const Server resetting([](int connection) {
    const linger at_once{1, 0};
    setsockopt(connection, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  });
  for (const std::string& port : {resetting.port(), std::string("9")}) {
    EXPECT_EQ(run(with_probe({"--allow", "localhost:" + port}), "/probe connect " + port).out,
              "ECONNRESET\n");
  }
}

TEST_F(Network, TheGatewayStartsOnFirstUseAndHasNoPrivilege) {
  const Server server(Server::saying("hi\n"));
  Child idle = start({"--allow", server.grant()}, "echo ready; cat");
  idle.await_output("ready");
  EXPECT_EQ(gateway_of(idle), 0);
  EXPECT_EQ(finish(idle).code, 0);

  Child task = start(with_probe({"--allow", server.grant()}),
                     format("/probe connect {}; cat", server.port()));
  task.await_output("hi");
  const pid_t gateway = gateway_of(task);
  EXPECT_EQ(status_field(gateway, "CapEff"), "0000000000000000");
  EXPECT_EQ(status_field(gateway, "NoNewPrivs"), "1");
  EXPECT_EQ(status_field(gateway, "Seccomp"), "2");
  EXPECT_GT(std::stol(status_field(gateway, "Uid")), 0);
  EXPECT_EQ(finish(task).code, 0);
}

TEST_F(Network, TheGatewaysDeathEndsTheTaskAsAnError) {
  const Server server(Server::saying("hi\n"));
  Child task = start(with_probe({"--allow", server.grant()}),
                     format("/probe connect {}; sleep 999", server.port()));
  task.await_output("hi");
  ASSERT_GT(gateway_of(task), 0);
  kill(gateway_of(task), SIGKILL);
  const Outcome outcome = finish(task);
  EXPECT_EQ(outcome.status(), "error");
  EXPECT_EQ(outcome.code, 125);
}

TEST_F(Network, ManyConnectionsInTurnLeakNothing) {
  const Server server(Server::saying("x"));
  EXPECT_EQ(
      host(format("ulimit -n 256; $S --allow {} -- perl -MIO::Socket -e "
                  "'print readline IO::Socket::INET->new(\"127.0.0.1:{}\") for 1..500' | wc -c",
                  server.grant(), server.port())),
      "500\n");
}

}  // namespace
}  // namespace stockade::test
