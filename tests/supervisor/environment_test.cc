// What ordinary programs find around them: settings, terminal, locale, home, sockets and caches.

#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Environment : public Scratch {
 protected:
  // The script must succeed outside. Inside, it must print the same.
  testing::AssertionResult same_inside(const Words& flags, const std::string& script) {
    return printed(run(flags, script), host(script));
  }

  // Runs a script on a host whose /etc, /opt and /usr/local are the test's own, and nearly empty.
  Outcome on_own_system(const std::string& script) const {
    write(outside_ + "/script", R"sh(
      mkdir -p ../outside/etc/alternatives ../outside/opt ../outside/local/bin ../outside/local/share
      mount --bind ../outside/etc /etc; mount --bind ../outside/opt /opt
      mount --bind ../outside/local /usr/local
    )sh" + script);
    return try_host(format("unshare -m{} sh -e ../outside/script", world().is_root ? "" : "Ur"));
  }

  void set_home(const std::string& path) { environment_[1] = "HOME=" + path; }
};
using RootEnvironment = Environment;
using UserEnvironment = Environment;

TEST_F(Environment, InstalledToolsFindTheirSettings) {
  EXPECT_TRUE(same_inside({}, "mvn -B -v"));
  EXPECT_TRUE(same_inside({}, "dpkg-vendor --query vendor; cat /etc/shells; getent rpc nfs"));
}

TEST_F(Environment, SettingsComeWithoutCredentials) {
  const std::map<std::string, std::string> files = {
      {"maven/m2.conf", "public\n"},
      {"maven/toolchains.xml", "<a>public<!-- <password>dummy-1</password> --></a>\n"},
      {"wgetrc", "# password = dummy-2\ntries = public\n"},
      {"maven/settings.xml", "<url>https://packages.example.org/dummy-3/</url>\n"},
      {"npmrc", "//packages.example.org/:_authToken=dummy-4\n"},
      {"pip.conf", "index-url = https://packages.example.org/dummy-5/simple\n"},
      {"apt/auth.conf.d/a.conf", "machine packages.example.org login a password dummy-6\n"},
      {"gitconfig", "[url \"https://a:dummy-7@example.org/\"]\ninsteadOf = b\n"},
      {"mysql/conf.d/client.cnf", "[client]\npassword = dummy-8\n"},
      {"php/a.yaml", "apiKey: >\n  dummy-9\n"},
      {"vim/owners", "dummy-10\n"},
      {"perl/owners/a", "dummy-11\n"},
      {"unknown/a.conf", "dummy-12\n"}};
  for (const auto& [path, text] : files) write(outside_ + "/etc/" + path, text);
  write(outside_ + "/local/etc/npmrc", "_authToken=dummy-13\n");
  host("cd ../outside/etc; chmod 640 vim/owners; chmod 750 perl/owners");
  const std::string count = "grep -rh dummy- /etc /usr/local | wc -l; grep -rl public /etc | sort";
  const std::string shown = "/etc/maven/m2.conf\n/etc/maven/toolchains.xml\n/etc/wgetrc\n";
  EXPECT_TRUE(printed(on_own_system(format("{0}; $S -- sh -c '{0}'", count)),
                      "13\n" + shown + "0\n" + shown));
}

TEST_F(Environment, LinksFromUsrIntoEtcWorkAndNewOnesAreNoticed) {
  EXPECT_TRUE(printed(on_own_system(R"sh(
    mkdir -p /etc/tool-1/conf /usr/local/share/tool; ln -s tool-1 /etc/tool
    echo one >/etc/tool/conf/a; echo two >/etc/tool/b; echo unlinked >/etc/tool/c
    echo TOKEN=dummy >/etc/tool/conf/secret
    ln -s /etc/tool/conf /usr/local/share/tool/conf
    until test -e "$STOCKADE_HOME/system-links.json"; do $S -- true; sleep 0.2; done
    $S -- sh -c 'cat /usr/local/share/tool/conf/*; ls /etc/tool/'
    ln -s ../../../../etc/tool/b /usr/local/share/tool/b
    $S -- cat /usr/local/share/tool/b)sh"),
                      "one\nconf\ntwo\n"));
}

constexpr const char* kInstallInOpt = R"sh(
  mkdir -p /opt/tool-1/bin /opt/tool-1/conf /opt/other /opt/unlinked; ln -s tool-1 /opt/tool
  printf '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../conf/greeting"' >/opt/tool/bin/tool
  printf '#!/bin/sh\necho other' >/opt/other/run; chmod +x /opt/tool/bin/tool /opt/other/run
  echo hello >/opt/tool/conf/greeting
  for f in tool/.env tool/conf/settings.xml tool/owners unlinked/a; do echo dummy >/opt/$f; done
  chmod 600 /opt/tool/owners
  ln -s /opt/tool/bin/tool /usr/local/bin/tool
  ln -s /opt/other/run /etc/alternatives/other; ln -s /etc/alternatives/other /usr/local/bin/other
  try='tool; other; grep -rs dummy /opt; ls /opt; ! touch /opt/other/new'
)sh";

TEST_F(RootEnvironment, LinksIntoOptWorkAndShowOnlyWhatIsPublic) {
  const std::string expected = "hello\nother\nother\ntool\ntool-1\n";
  EXPECT_TRUE(printed(on_own_system(kInstallInOpt + format(R"sh(
    $S -- test ! -e /opt/tool; S="$S --env PATH"; PATH=/usr/local/bin:$PATH
    $S -- sh -c "$try"; $S --user root -- sh -c "$try"
    $S --hide /opt/tool/conf/greeting -- sh -c '! tool'
    mkdir ../users; chown {0} ../users
    STOCKADE_HOME=$PWD/../users setpriv --reuid {0} --regid {0} --clear-groups \
      $S --confinement auto -- sh -c "$try"
    until test -z "$(ls ../users/live)"; do sleep 0.05; done)sh",
                                                           kTestUser)),
                      expected + expected + expected));
}

TEST_F(UserEnvironment, WhatTheCallerOwnsInOptNeedsAGrant) {
  EXPECT_TRUE(printed(
      on_own_system(kInstallInOpt +
                    std::string("$S --env PATH -- sh -c '! ls /opt'; $S --read /opt/other -- "
                                "/usr/local/bin/other")),
      "other\n"));
}

TEST_F(Environment, TheCallersTerminalIsDescribedInside) {
  const Words usual = environment_ + Words{"TERM=own"};
  const std::string script = "tput colors; tput bold";
  write("own.src", "own|a terminal of the caller's,\n\tcolors#77, bold=BOLD,\n");
  host("tic -o ../outside/terminfo own.src; echo dummy >../outside/terminfo/o/other");
  for (const char* variable : {"TERMINFO", "TERMINFO_DIRS"}) {
    environment_ = usual + Words{format("{}={}/terminfo", variable, outside_)};
    EXPECT_TRUE(printed(run(script), "77\nBOLD")) << variable;
  }
  environment_ = usual;
  EXPECT_NE(run(script).code, 0);
  host("ln -s ../outside/terminfo ~/.terminfo");
  EXPECT_TRUE(same_inside({}, script));
  EXPECT_TRUE(printed(run({"--env", "TERM=other"}, "! grep -rs dummy /run ~"), ""));
}

TEST_F(Environment, TheCallersLocaleWorksInside) {
  host("localedef -i de_DE -f ISO-8859-1 ../outside/de_DE; echo dummy >../outside/notes");
  environment_.push_back("LOCPATH=" + outside_);
  for (const std::string_view category :
       split("ADDRESS COLLATE CTYPE IDENTIFICATION MEASUREMENT MESSAGES MONETARY NAME NUMERIC "
             "PAPER TELEPHONE TIME",
             ' '))
    environment_.push_back(format("LC_{}=de_DE", category));
  const std::string script = "locale; locale int_curr_symbol height; date -d 2020-01-01 +%A";
  EXPECT_TRUE(contains(host(script), "EUR \n297\nMittwoch\n"));
  EXPECT_TRUE(same_inside({}, script));
  EXPECT_TRUE(printed(run("ls $LOCPATH"), "de_DE\n"));
}

TEST_F(Environment, AHomeMayBeReachedThroughLinks) {
  host(
      "cd ../outside; mkdir -p var/disk var/homes; ln -s var/homes homes; ln -s ../disk homes/ann");
  const std::string home = outside_ + "/homes/ann";
  const std::string real = outside_ + "/var/disk";
  set_home(home);
  host(
      "cd; mkdir project data out; echo a >project/a; echo b >data/b; echo dummy | tee data/key "
      "own");
  directory_ = home + "/project";
  const Words flags = {"--read", "~/data", "--write", "../out", "--hide", "~/data/key"};
  EXPECT_TRUE(same_inside(flags, format("pwd -P; realpath ~; cat ~/project/a ../data/b {}/data/b "
                                        "{}/project/a; test . -ef ~/project",
                                        real, home)));
  EXPECT_TRUE(printed(run(flags, "echo c >~/project/c; echo d >~/out/d; echo e >~/e; ls ~/ ~/data"),
                      format("{0}/:\ndata\ne\nout\nproject\n\n{0}/data:\nb\n", home)));
  EXPECT_TRUE(printed(stockade({"resume", "last", "--", "cat", "c", "../e"}), "c\ne\n"));
  EXPECT_EQ(stockade({"apply", "last"}).code, 0);
  EXPECT_EQ(host("cat c ~/out/d; ! test -e ~/e"), "c\nd\n");
  EXPECT_EQ(stockade({"why", "~/project/a"}).code, 0);
  EXPECT_EQ(stockade({"why", "--read", "~/data", "--hide", "~/data/key", "../data/key"}).code, 1);
}

TEST_F(RootEnvironment, AGrantUnderALinkedHomeIsLearned) {
  host("ln -s home ../link; mkdir ~/used ~/unused; echo a >~/used/a");
  set_home(base_ + "/link");
  EXPECT_TRUE(printed(run({"--read", "~/used", "--read", "~/unused"}, "cat ~/used/a"), "a\n"));
  EXPECT_EQ(to_json(report({"learn", "last"})["policy"]["files"]["read"]), R"(["~/used/a"])");
}

TEST_F(Environment, ToolchainsAndDotfilesMayBeLinks) {
  host(R"sh(
    mkdir -p ../outside/cargo/bin ~/dotfiles/bin ~/.local/bin; ln -s ../outside/cargo ~/.cargo
    tool() { printf '#!/bin/sh\n%s' "$2" >"$1"; chmod +x "$1"; }
    tool ~/.cargo/bin/inner 'echo inner'; tool ~/.cargo/bin/outer "$(realpath ~/.cargo)/bin/inner"
    tool ~/dotfiles/bin/mine 'echo mine'; ln -s ../../dotfiles/bin/mine ~/.local/bin/mine
    echo dummy | tee ~/dotfiles/token ~/.cargo/credentials.toml
    ln -s ../../dotfiles/token ~/.local/bin/token)sh");
  environment_[0] = format("PATH={0}/.cargo/bin:{0}/.local/bin:/usr/bin:/bin", home_);
  const Words flags = {"--policy", "toolchains"};
  EXPECT_TRUE(same_inside(flags, "outer; mine"));
  EXPECT_TRUE(printed(run(flags, format("! grep -Rs dummy ~ {}", outside_)), ""));
}

// A server on the host and a caller in a task, both in Python.
class Sockets : public Scratch {
 protected:
  static constexpr const char* kPrelude = R"(
import hashlib, os, socket, struct, sys, threading
from socket import AF_UNIX, SHUT_WR, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM
def read_all(peer):
    return b"".join(iter(lambda: peer.recv(65536), b""))
def dial(kind=SOCK_STREAM):
    peer = socket.socket(AF_UNIX, kind)
    peer.connect("../outside/s")
    return peer
def listen(kind=SOCK_STREAM, backlog=64):
    listener = socket.socket(AF_UNIX, kind)
    listener.bind("../outside/s")
    if kind != SOCK_DGRAM: listener.listen(backlog)
    print("ready", flush=True)
    return listener
)";

  Child serve(const std::string& source) {
    Child server(launch({"python3", "-c", kPrelude + source}));
    server.await_output("ready\n");
    return server;
  }
  Outcome call(const std::string& source) {
    return run_words({"--write", outside_ + "/s"}, {"python3", "-c", kPrelude + source});
  }

  static constexpr const char* kTellIds = R"(
peer = listen().accept()[0]
ids = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
peer.sendall(b"%d:%d" % ids[1:]))";
};
using RootSockets = Sockets;

TEST_F(Sockets, TheServerSeesTheCallerAndTheResultSaysSo) {
  Child server = serve(kTellIds);
  const Outcome outcome = call("print(read_all(dial()).decode())");
  EXPECT_TRUE(printed(outcome, format("{}:{}\n", getuid(), getgid())));
  EXPECT_EQ(to_json(outcome.result["enforced"]["sockets"]),
            format(R"([{{"path":"{}/s","uid":{},"gid":{},"relayed":{}}}])", outside_, getuid(),
                   getgid(), world().is_privileged));
  EXPECT_EQ(server.finish().code, 0);
}

TEST_F(RootSockets, BehindSudoTheServerSeesThatUser) {
  Child server = serve(kTellIds);
  environment_ = environment_ + Words{"SUDO_UID=70000", "SUDO_GID=4321", "SUDO_HOME=" + home_};
  host("chown 70000 ..; chmod 770 ../outside/s");
  EXPECT_TRUE(refused(call("print(read_all(dial()).decode())"), {"Permission denied"}));
  host("chgrp 4321 ../outside/s");
  EXPECT_TRUE(printed(call("print(read_all(dial()).decode())"), "70000:4321\n"));
  EXPECT_EQ(server.finish().code, 0);
}

TEST_F(Sockets, HalfClosesAndDescriptorsPassBothWays) {
  Child server = serve(R"(
peer = listen().accept()[0]
_, (theirs,), _, _ = socket.recv_fds(peer, 1, 1)
os.write(theirs, hashlib.sha256(read_all(peer)).digest())
reader, writer = os.pipe()
os.write(writer, b"from the server")
socket.send_fds(peer, [b"x"], [reader]))");
  EXPECT_TRUE(printed(call(R"(
peer, (reader, writer), data = dial(), os.pipe(), os.urandom(5_000_000)
socket.send_fds(peer, [b"x"], [writer])
peer.sendall(data)
peer.shutdown(SHUT_WR)
print(os.read(reader, 32) == hashlib.sha256(data).digest())
print(os.read(socket.recv_fds(peer, 1, 1)[1][0], 99).decode(), read_all(peer)))"),
                      "True\nfrom the server b''\n"));
  EXPECT_EQ(server.finish().code, 0);
}

TEST_F(Sockets, MessagesKeepTheirBoundaries) {
  for (const auto& [kind, peer] :
       {std::pair{"SOCK_SEQPACKET", ".accept()[0]"}, {"SOCK_DGRAM", ""}}) {
    host("rm -f ../outside/s");
    Child server = serve(format(
        "peer = listen({}){}\nprint([len(peer.recv(200_000)) for _ in range(3)])", kind, peer));
    EXPECT_TRUE(printed(
        call(format("peer = dial({})\nfor size in 3, 100_000, 1: peer.send(bytes(size))", kind)),
        ""));
    EXPECT_TRUE(printed(server.finish(), "ready\n[3, 100000, 1]\n")) << kind;
  }
}

TEST_F(Sockets, ManyCallersWaitForAServerWithASmallBacklog) {
  Child server = serve(R"(
listener = listen(backlog=1)
print(sum(int(read_all(listener.accept()[0])) for _ in range(100))))");
  EXPECT_TRUE(printed(call(R"(
for number in range(100):
    peer = dial()
    peer.sendall(b"%d" % number)
    peer.shutdown(SHUT_WR)
    if number == 99: read_all(peer))"),
                      ""));
  EXPECT_TRUE(printed(server.finish(), "ready\n4950\n"));
}

TEST_F(Sockets, AServerThatDoesNotReadHoldsUpOnlyTheWriter) {
  Child server = serve("listener = listen()\nsys.stdin.read()");
  EXPECT_TRUE(printed(call(R"(
peer, sent = dial(), 0
peer.settimeout(0.5)
try:
    while sent < 50_000_000: sent += peer.send(bytes(65536))
except TimeoutError:
    print(sent < 2_000_000))"),
                      "True\n"));
  EXPECT_EQ(stockade({"wait", "last"}).code, 0);
  EXPECT_EQ(server.finish().code, 0);
}

class Caches : public Scratch {
 protected:
  // Puts the module example.test/greet in Go's cache, from a proxy that is then removed.
  void fill_go_cache() const {
    write("go.mod", "module app\ngo 1.16\nrequire example.test/greet v1.0.0\n");
    write("main.go", "package main\nimport \"example.test/greet\"\nfunc main() { greet.Say() }\n");
    host(R"sh(
      cd ../outside; module=example.test/greet@v1.0.0; proxy=$PWD/proxy/example.test/greet/@v
      mkdir -p $module $proxy; echo 'module example.test/greet' | tee $module/go.mod $proxy/v1.0.0.mod
      echo 'package greet; func Say() { println("hello") }' >$module/greet.go
      echo '{"Version": "v1.0.0"}' >$proxy/v1.0.0.info
      python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for path in sys.argv[2:]: archive.write(path)' $proxy/v1.0.0.zip $module/*
      cd ../workspace; GOPROXY=file://${proxy%/example*} GOSUMDB=off go mod tidy
      rm -r ../outside/proxy)sh");
  }

  static constexpr const char* kGoBuild = "GOPROXY=off go build -o /tmp/app && /tmp/app 2>&1";
  const Words toolchains_ = {"--policy", "toolchains"};
};
using RootCaches = Caches;

TEST_F(Caches, GoBuildsOfflineAndTheHostsCacheIsUnchanged) {
  fill_go_cache();
  write(home_ + "/go/pkg/mod/cache/vcs/a/config", "url = https://a:dummy@example.org/\n");
  const std::string before = listing(home_ + "/go");
  EXPECT_NE(run(kGoBuild).code, 0);
  EXPECT_TRUE(printed(run(toolchains_, format("{} && ! grep -r dummy ~/go && go clean -modcache "
                                              "2>/dev/null; ls ~/go/pkg/mod",
                                              kGoBuild)),
                      "hello\n"));
  EXPECT_EQ(listing(home_ + "/go"), before);
  EXPECT_EQ(report({"diff", "last"})["changes"].items().size(), 0U);
  EXPECT_EQ(stockade({"rm", "last"}).code, 0);
  EXPECT_EQ(listing(home_ + "/go"), before);
}

TEST_F(Caches, AMovedCacheIsFound) {
  const Words usual = environment_;
  environment_.push_back(format("GOMODCACHE={}/modules", outside_));
  fill_go_cache();
  write(outside_ + "/modules/cache/vcs/a/config", "dummy\n");
  write(home_ + "/go/pkg/mod/stale", "");
  const std::string script =
      "! grep -r dummy $(go env GOMODCACHE) && GOPROXY=off go list example.test/greet";
  EXPECT_TRUE(printed(run(toolchains_, script), "example.test/greet\n"));
  EXPECT_TRUE(
      printed(run(toolchains_ + Words{"--env", "GOMODCACHE"}, script), "example.test/greet\n"));
  environment_ = usual;
  EXPECT_NE(run(toolchains_, script).code, 0);
  host(format("go env -w GOMODCACHE={}/modules", outside_));
  EXPECT_TRUE(printed(run(toolchains_, script), "example.test/greet\n"));
}

TEST_F(Caches, CargoBuildsOfflineWithoutItsTokens) {
  environment_.push_back(format("CARGO_HOME={}/cargo", outside_));
  write("src/main.rs", "fn main() { println!(\"{} {}\", listed::WORD, cloned::WORD); }\n");
  host(format(R"sh(
    cd ../outside; here=$PWD
    crate() {{
      mkdir -p $1/src; echo "pub const WORD: &str = \"$2\";" >$1/src/lib.rs
      printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $2 >$1/Cargo.toml
    }}
    commit() {{ (cd $1; {0} init -q; git add .; {0} commit -qm first); }}
    crate origin/cloned cloned; commit origin/cloned
    crate listed-1.0.0 listed; mkdir -p origin/index/li/st cargo; tar czf origin/listed listed-1.0.0
    echo '{{"dl": "http://127.0.0.1:8098/{{crate}}"}}' >origin/index/config.json
    printf '{{"name": "listed", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "%s"}}\n' \
      $(sha256sum <origin/listed | cut -c-64) >origin/index/li/st/listed
    commit origin/index
    printf '[registries.own]\nindex = "file://%s/origin/index"\ntoken = "dummy-token"\n' $here >cargo/config.toml
    printf '[registry]\ntoken = "dummy-token"\n' >cargo/credentials.toml
    cd ../workspace
    printf '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2018"\n[dependencies]
      listed = {{version = "1", registry = "own"}}\ncloned = {{git = "file://%s/origin/cloned"}}' $here >Cargo.toml
  )sh",
              kGit));
  host(R"sh(
    cd ../outside/origin
    busybox httpd -f -p 127.0.0.1:8098 & trap "kill $!; wait" EXIT
    until curl -so /dev/null 127.0.0.1:8098; do sleep 0.05; done
    cd ../../workspace; cargo fetch; rm -r ../outside/origin ../outside/cargo/git/checkouts
    echo '# dummy-token' | tee -a ../outside/cargo/git/db/*/config)sh");
  const std::string before = listing(outside_ + "/cargo");
  const std::string script = "cargo run -q --offline && ! grep -r dummy-token ~";
  EXPECT_NE(run(script).code, 0);
  EXPECT_TRUE(printed(run(toolchains_, script), "listed cloned\n"));
  EXPECT_EQ(listing(outside_ + "/cargo"), before);
}

TEST_F(Caches, NpmKnowsItsRegistriesAndNoToken) {
  host("mkdir -p ~/.npm/_cacache");
  const std::string shown = "@a:registry=https://a.example.org/\nregistry=https://example.org/\n";
  write(home_ + "/.npmrc", shown + "//example.org/:_authToken=dummy\n" +
                               "@b:registry=https://b:dummy@b.example.org/\n"
                               "@c:registry=https://c.example.org/dummy0123456789abc/\n");
  const std::string look = "cat $NPM_CONFIG_GLOBALCONFIG </dev/null";
  EXPECT_TRUE(printed(run(toolchains_, look), shown));
  EXPECT_FALSE(contains(run(toolchains_ + Words{"--hide", "~/.npmrc"}, look).out, "example.org"));
  EXPECT_TRUE(printed(
      run(toolchains_, "npm config set fund false; npm config get @a:registry; cat ~/.npmrc"),
      "https://a.example.org/\nfund=false\n"));
  EXPECT_TRUE(
      printed(run(toolchains_ + Words{"--read", "~/.npmrc"}, "grep -c dummy ~/.npmrc"), "3\n"));
}

TEST_F(Caches, WhatATaskAddsIsItsOwnAndIsKeptForIt) {
  write(home_ + "/.npm/_cacache/old", "old\n");
  write(home_ + "/.npm/_logs/a.log", "dummy\n");
  const std::string look = "cat ~/.npm/*/*";
  const Words named = {"--name", "first", "--check", "! test -e ~/.npm/_cacache/new"};
  EXPECT_EQ(run(toolchains_ + named, "echo new >~/.npm/_cacache/new").status(), "success");
  EXPECT_TRUE(printed(run(toolchains_, look), "old\n"));
  for (const char* subcommand : {"fork", "resume"})
    EXPECT_TRUE(printed(stockade({subcommand, "first", "--", "sh", "-c", look}), "new\nold\n"))
        << subcommand;
  EXPECT_EQ(stockade({"apply", "first"}).code, 0);
  EXPECT_EQ(host("ls ~/.npm/_cacache"), "old\n");
}

TEST_F(Caches, AGrantOrVolumeOfTheSamePlaceComesFirst) {
  write(home_ + "/.npm/_cacache/old", "");
  const std::string script = "ls ~/.npm/_cacache; mkdir -p ~/.npm/_cacache/new";
  EXPECT_TRUE(printed(run(toolchains_ + Words{"--volume", "v:~/.npm/_cacache"}, script), ""));
  EXPECT_TRUE(printed(run(toolchains_ + Words{"--volume", "h:~"}, script), "old\n"));
  EXPECT_EQ(host("ls ~/.npm/_cacache"), "old\n");
  EXPECT_TRUE(printed(run(toolchains_ + Words{"--write", "~/.npm"}, script), "old\n"));
  EXPECT_EQ(host("ls ~/.npm/_cacache"), "new\nold\n");
}

// No kernel can idmap a ramfs.
TEST_F(RootCaches, OneThatCannotBeAnOverlayIsNotCopied) {
  const Outcome outcome = try_host(
      "mkdir -p ~/.cache/uv; unshare -m sh -ec 'mount -t ramfs none ~/.cache/uv; touch "
      "~/.cache/uv/old; $S --policy toolchains -- find ~ -name old'");
  EXPECT_TRUE(printed(outcome, ""));
  EXPECT_TRUE(contains(outcome.err, "starts without that cache"));
}

}  // namespace
}  // namespace stockade::test
