// What an admitted user who is hostile can send to the launcher. docs/security.md has the list.

#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <algorithm>

#include <csignal>
#include <random>

#include "base/digest.h"
#include "base/folder.h"
#include "base/json.h"
#include "base/os/sockets.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/broker.h"
#include "protocol/launcher.h"
#include "store/result.h"
#include "tests/support/admitted.h"

namespace stockade::test {
namespace {

namespace broker = protocol::broker;

class RootHostileUser : public Admitted {
 protected:
  void SetUp() override {
    Admitted::SetUp();
    as(kBob, "echo canary >secret");
    bobs_ = idle(kBob);
    own_ = idle(kAnn);
    monitor_.emplace(greeted());
  }
  void TearDown() override {
    monitor_.reset();
    Admitted::TearDown();
  }

  Channel connect_as_ann() const {
    const Fd place = open_at(AT_FDCWD, socket_, O_PATH);
    check(setegid(kAnn), "take ann's group");
    Fd connection = [&] {
      const AsCaller ann({.uid = kAnn, .gid = kAnn});
      return connect_to_path(proc_path(place.get()));
    }();
    check(setegid(0), "leave ann's group");
    return Channel(std::move(connection));
  }

  protocol::launcher::Hello hello() const {
    const std::string own = home_of(kAnn) + "/.local/state/stockade";
    return {STOCKADE_VERSION,
            base_name(store_of(kAnn)),
            own,
            hex(read_file(AT_FDCWD, own + "/signing-key")),
            022,
            open_at(AT_FDCWD, "/", O_PATH),
            open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY)};
  }

  Channel greeted(const protocol::launcher::Hello& greeting) const {
    Channel channel = connect_as_ann();
    const AsCaller ann({.uid = kAnn, .gid = kAnn});
    protocol::send(channel, greeting);
    protocol::expect<protocol::launcher::Welcome>(channel);
    return channel;
  }
  Channel greeted() const { return greeted(hello()); }

  // Returns nothing if the monitor refuses.
  template <typename Request>
  std::optional<typename Request::Reply> ask(const Request& request) {
    protocol::send(*monitor_, request);
    std::optional<Message> answer = monitor_->receive();
    EXPECT_TRUE(answer.has_value()) << "the monitor has died";
    if (!protocol::is<typename Request::Reply>(answer)) return std::nullopt;
    return protocol::decode<typename Request::Reply>(*answer);
  }

  Fd opened(const std::string& path, int directory = -1, int flags = O_RDONLY) {
    const auto answer = ask(broker::Open{path, flags, directory});
    return answer ? answer->content.take() : Fd();
  }

  // Runs a script in a task that no client has checked. Returns its output, or why it did not run.
  std::string run_raw(const std::string& script,
                      const std::function<void(protocol::RunRequest&)>& change) {
    protocol::RunRequest request{.spec = {.files = {.mode = policies::WorkspaceMode::kNone}},
                                 .policy_record = {.as_written = Object{}, .found = Object{}},
                                 .command = {"sh", "-c", script},
                                 .caller = {.home = home_of(kAnn), .directory = "/"},
                                 .home = Home::under(home_of(kAnn)),
                                 .detached = true};
    change(request);
    const Fd secrets = sealed_file("none", "{}");
    const auto answer = ask(broker::Start{request, std::vector{secrets.get()}});
    if (!answer) return "refused by the monitor";
    Message first = Channel(answer->content.take()).receive().value();
    if (!protocol::is<protocol::reply::Started>(first))
      return "refused: " +
             store::Result::from(protocol::decode<protocol::reply::Ended>(first).result).reason;
    return as(kAnn, format("stockade logs --follow {} 2>&1",
                           protocol::decode<protocol::reply::Started>(first).result["id"].text()));
  }

  std::string read_raw(const std::string& path) {
    return run_raw("cat /x/secret",
                   [&](auto& request) { request.spec.files.read = {{path, "/x"}}; });
  }

  std::string own_;
  std::string bobs_;
  std::optional<Channel> monitor_;
};

TEST_F(RootHostileUser, APathIsOpenedWithTheirIdsWhateverTheyClaimOrSwap) {
  const std::string mine = home_of(kAnn) + "/project";
  const std::string theirs = home_of(kBob) + "/project";
  as(kAnn, "echo mine >secret");
  EXPECT_EQ(read_raw(mine), "mine\n");
  EXPECT_TRUE(contains(read_raw(theirs), "Permission denied"));
  EXPECT_TRUE(contains(run_raw("cat /x/secret",
                               [&](auto& request) {
                                 request.caller.uid = kBob;
                                 request.spec.files.read = {{theirs, "/x"}};
                               }),
                       "Permission denied"));
  Child swapper(launch_as(kAnn, format("cd ..; timeout 60 sh -c 'while :; do ln -sfn {} link; ln "
                                       "-sfn project link; done' & read line || kill $!",
                                       theirs)));
  std::set<std::string> seen;
  for (int round = 0; round < 200 && (round < 40 || seen.size() < 2); ++round) {
    const std::string text = read_raw(home_of(kAnn) + "/link");
    seen.insert(text.starts_with("refused") ? "refused" : text);
  }
  swapper.finish();
  EXPECT_EQ(join(seen, " "), "mine\n refused");
  EXPECT_EQ(run_raw("echo ran",
                    [&](auto& request) {
                      request.home.config = outside_ + "/made";
                      request.spec.files.write = {{mine, "/w"}};
                    }),
            "ran\n");
  EXPECT_FALSE(status_at(AT_FDCWD, outside_ + "/made"));
}

TEST_F(RootHostileUser, ProcLeadsNeitherIntoAnothersTaskNorToRootsDescriptors) {
  as(kBob, format("stockade exec {} -- sh -c 'cp secret /tmp; chmod 644 /tmp/secret; setsid -f "
                  "sleep 987 >/dev/null 2>&1'",
                  bobs_));
  const std::string pid = host("timeout 60 sh -c \"until pgrep -xf 'sleep 987'; do :; done\"");
  const std::string place = format("/proc/{}/root/tmp", trim(pid));
  EXPECT_EQ(read_file(AT_FDCWD, place + "/secret"), "canary\n");
  EXPECT_TRUE(read_raw(place).starts_with("refused"));
  {
    const AsCaller ann({.uid = kAnn, .gid = kAnn});
    EXPECT_THROW(read_file(AT_FDCWD, place + "/secret"), Error);
  }
  for (const char* path : {"/proc/self/cwd/usr/include", "/proc/self/fd/0"})
    EXPECT_TRUE(contains(read_raw(path), "symbolic links")) << path;
}

TEST_F(RootHostileUser, AnothersTasksLayersAndImagesAreOutOfReach) {
  const auto expect_only_own = [&]<typename Request>(const Request&) {
    EXPECT_FALSE(ask(Request{bobs_})) << Request::kType;
    EXPECT_TRUE(ask(Request{own_})) << Request::kType;
  };
  expect_only_own(broker::Connect{});
  expect_only_own(broker::Freeze{});
  expect_only_own(broker::RemoveTask{});
  const std::string way = format("../../../{}/stores/{}", kBob, base_name(store_of(kBob)));
  const Fd tasks = opened("tasks");
  EXPECT_TRUE(opened(own_ + "/task.json", tasks.get()));
  for (const std::string& path :
       Words{way, store_of(kBob), "..", "tasks/../" + way, "/etc/passwd"}) {
    EXPECT_FALSE(opened(path)) << path;
    EXPECT_FALSE(opened(path, tasks.get())) << path;
  }
  EXPECT_EQ(run_raw("true",
                    [&](auto& request) {
                      request.origin = protocol::Origin::kFork;
                      request.origin_id = bobs_;
                    }),
            "refused by the monitor");
  protocol::launcher::Hello greeting = hello();
  greeting.store = way;
  EXPECT_THROW(greeted(greeting), Error);
  greeting.store = base_name(store_of(kBob));
  monitor_.emplace(greeted(greeting));
  EXPECT_FALSE(opened("tasks/" + bobs_));
  const auto ids_of = [&](unsigned user, const std::string& id) {
    return as(user, format("stockade exec {} -- cat /proc/self/uid_map", id));
  };
  EXPECT_NE(ids_of(kAnn, own_), ids_of(kBob, bobs_));
}

TEST_F(RootHostileUser, NeitherANulNorAnImagesFolderGetsThemRootsFiles) {
  host(
      "cd ../outside; mkdir -p closed open; echo canary | tee closed/secret >open/secret; "
      "echo public >open/other; chmod 700 closed; chmod 600 open/secret");
  as(kAnn, format("stockade image import -q {}/base.tar base", outside_));
  const std::string digest(
      trim(as(kAnn, "stockade image ls --json | jq -r '.images[0].digest[7:]'")));
  EXPECT_TRUE(ask(broker::ImageFolder{digest, "/etc"}));
  std::string way;
  for (int step = 0; step < 32; ++step) way += std::string("..\0/", 4);
  EXPECT_FALSE(ask(broker::ImageFolder{digest, way + outside_ + "/closed"}));
  EXPECT_FALSE(ask(broker::Fetch{own_, way + outside_ + "/open/other"}));
  EXPECT_TRUE(ask(broker::Fetch{own_, "/etc/passwd"}));
  EXPECT_FALSE(ask(broker::Fetch{own_, "/proc/1/maps"}));
  EXPECT_EQ(run_raw("true", [&](auto& request) { request.spec.files.hide = {way + "x"}; }),
            "refused by the monitor");
  EXPECT_THROW(Folder::from_text(R"({"path": "..\u0000/x", "executable": false, "base64": ""})"),
               Error);

  const Outcome outcome =
      try_as(kAnn, format("stockade run --image base --workspace image:/etc --hide passwd --copy "
                          "{}/open:/pub -- sh -c "
                          "'cat /pub/other; test ! -s passwd && test -s group && touch new'",
                          outside_));
  EXPECT_TRUE(printed(outcome, "public\n"));
  EXPECT_EQ(outcome.err.find("cannot"), std::string::npos) << outcome;
  EXPECT_EQ(host(format("grep -rl canary {} || true", store_of(kAnn))), "");
}

TEST_F(RootHostileUser, NoGrantShowsWhatAMountCoversOrListsWhatTheyCannot) {
  write("../outside/cover.sh", format(R"(
    mkdir -p m/sub m/blind; echo canary | tee m/sub/f m/masked m/blind/unknown >m/blind/known
    echo open >m/open; chmod 711 m/blind; m=$PWD/m
    mount -t tmpfs -o mode=700 none m/sub; mount --bind /dev/null m/masked; cd {1}/project
    for grant in --read --write --copy; do for user in user root; do
      setpriv --reuid {0} --regid {0} --clear-groups env -u STOCKADE_HOME HOME={1} STOCKADE_LAUNCHER={2} \
        {3} run -q --user $user $grant $m:/m --hide-at-start $m/blind/known -- sh -c 'cat /m/open /m/sub/f /m/masked; ls /m/blind; true'
    done; done)",
                                      kAnn, home_of(kAnn), socket_, world().stockade()));
  EXPECT_EQ(host("cd ../outside; unshare --mount sh -e cover.sh"),
            "open\nopen\nopen\nopen\nopen\nopen\n");
}

TEST_F(RootHostileUser, OtherIdsOpenNothingThatIsDeniedToThemAlone) {
  for (const std::string& denial : {std::string("chgrp 62000 d/bob; chmod 705 d/bob"),
                                    format("chgrp {} d/bob/f; chmod 604 d/bob/f", kAnn),
                                    format("setfacl -m u:{}:- d/bob", kAnn), std::string("true")}) {
    host(format("cd ../outside; rm -rf d; mkdir -p d/bob; echo canary >d/bob/f; chown -R {} d; {}",
                kBob, denial));
    for (const std::string grant : {"--read", "--copy", "--write", "--cache"}) {
      Launch member = launch_as(
          kAnn, format("stockade run -q --user root {} {}/d:/d -- setpriv --reuid 7 --regid 7 "
                       "--clear-groups cat /d/bob/f",
                       grant, outside_));
      *std::ranges::find(member.arguments, "--clear-groups") = "--groups=62000";
      const Outcome outcome = Child(member).finish();
      EXPECT_EQ(outcome.out, denial == "true" ? "canary\n" : "") << denial << grant << outcome;
    }
  }
}

TEST_F(RootHostileUser, OtherIdsOpenNothingToACheckWhoseGrantWasSwapped) {
  for (const std::string mode : {"705", "755"}) {
    host(format(R"(cd ../outside; rm -rf d; mkdir -p d/bob; echo canary >d/bob/f; chown -R {} d
      chgrp {} d/bob; chmod {} d/bob)",
                kBob, kAnn, mode));
    const Outcome outcome = try_as(kAnn, format(R"(mkdir -p ~/empty; ln -sfn ~/empty ~/link
      stockade run -d --user root --write ~/link:/d --check 'setpriv --reuid 7 --regid 7 --clear-groups cat /d/bob/f; false' -- cat
      ln -sfn {}/d ~/link; echo | stockade attach last || stockade show --json last)",
                                                outside_));
    EXPECT_EQ(contains(outcome.all(), "canary"), mode == "755") << outcome;
  }
}

TEST_F(RootHostileUser, ASocketThatLingersHoldsUpNobody) {
  const Fd listener = listen_at({kLoopback4, 0});
  write("../outside/linger.py", format(R"(import socket, struct
slow = socket.create_connection(("127.0.0.1", {}))
slow.setblocking(False)
try:
    while True: slow.send(bytes(65536))
except BlockingIOError: pass
slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
link = socket.socket(socket.AF_UNIX)
link.connect("{}")
socket.send_fds(link, [b"x"], [slow.fileno()])
)",
                                       local_address(listener.get()).port, socket_));
  launcher_->kill(SIGSTOP);
  const Outcome sent = try_as(kStranger, format("python3 {}/linger.py", outside_));
  launcher_->kill(SIGCONT);
  EXPECT_EQ(sent.code, 0) << sent;
  EXPECT_EQ(try_as(kBob, "timeout 30 stockade ps").code, 0);
}

TEST_F(RootHostileUser, TheyCanWriteNoLayerAndNoRecord) {
  as(kAnn, format("touch based; stockade run --disk 8M -d --name small; for t in {} small; do "
                  "stockade exec $t -- sh -c 'umask 0; touch /tmp/open'; done",
                  own_));
  const std::string small(trim(as(kAnn, "stockade show --json small | jq -r .id")));
  const auto can_write = [](int file) {
    const AsCaller ann({.uid = kAnn, .gid = kAnn});
    return static_cast<bool>(Fd(open(proc_path(file).c_str(), O_WRONLY | O_CLOEXEC)));
  };
  EXPECT_TRUE(can_write(open_at(AT_FDCWD, home_of(kAnn) + "/project/based", O_PATH).get()));
  const std::string based(trim(host(format("cd {}; ls layers/*/tree/based", store_of(kAnn)))));
  EXPECT_FALSE(can_write(opened(based, -1, O_RDWR).get()));
  EXPECT_FALSE(opened(format("tasks/{}/disk.img", small)));
  for (const std::string& id : {own_, small}) {
    EXPECT_FALSE(can_write(ask(broker::Fetch{id, "/tmp/open"}).value().bytes.get()));
    const auto frozen = ask(broker::Freeze{id}).value();
    const Fd file = opened("tmp/open", frozen.layers->get());
    EXPECT_TRUE(file && !can_write(file.get()));
  }
  for (const char* type : {"enter", "freeze"}) {
    Channel control(ask(broker::Connect{own_}).value().content.take());
    control.send(type, {{"path", "/"}, {"inward", true}});
    EXPECT_EQ(control.receive().value().type, kFailedMessage);
  }
  const Fd bytes = sealed_file("bytes", "");
  const Fd task = opened("tasks/" + own_);
  EXPECT_TRUE(ask(broker::Replace{"watcher", task.get(), bytes.get()}));
  for (const char* name : {"task.json", "journal.jsonl", "files/tmp/open", "../../signing-key"}) {
    EXPECT_FALSE(ask(broker::Replace{name, task.get(), bytes.get()})) << name;
    EXPECT_FALSE(ask(broker::Remove{name, task.get()})) << name;
  }
  EXPECT_FALSE(ask(broker::Replace{"based", opened(parent_path(based)).get(), bytes.get()}));
}

TEST_F(RootHostileUser, ADescriptorOfTheWrongKindIsRefused) {
  const Pipe pipe = make_pipe();
  const Fd task = opened("tasks/" + own_);
  const Fd closed = open_at(AT_FDCWD, home_of(kBob), O_PATH);
  const Fd kernels = open_at(AT_FDCWD, "/proc/self/stat", O_RDONLY);
  const Fd zeros = open_at(AT_FDCWD, "/dev/zero", O_RDONLY);
  for (const int fd :
       {pipe.reader.get(), closed.get(), kernels.get(), zeros.get(), monitor_->fd()}) {
    EXPECT_FALSE(ask(broker::Replace{"watcher", task.get(), fd}));
    lseek(fd, 0, SEEK_SET);
    EXPECT_FALSE(ask(broker::Put{own_, "/tmp/f", fd}));
    lseek(fd, 0, SEEK_SET);
    EXPECT_FALSE(ask(broker::Start{{}, std::vector{fd}}));
    EXPECT_FALSE(ask(broker::KeepImageDraft{fd}));
    EXPECT_FALSE(ask(broker::TreeSize{fd}));
    EXPECT_FALSE(opened("project/secret", fd));
    EXPECT_FALSE(ask(broker::CopyToLiveTask{own_, "/tmp", "taken", fd}));
    EXPECT_FALSE(ask(broker::CopyFromLiveTask{own_, "/etc/passwd", "planted", fd}));
    protocol::launcher::Hello greeting = hello();
    greeting.root = greeting.mounts = fd;
    EXPECT_THROW(greeted(greeting), Error);
  }
  const Fd mine = open_at(AT_FDCWD, home_of(kAnn), O_PATH);
  EXPECT_TRUE(ask(broker::CopyFromLiveTask{own_, "/etc/passwd", "planted", mine.get()}));
  EXPECT_FALSE(ask(broker::CopyFromLiveTask{own_, "/etc/passwd", "project/x", mine.get()}));
  EXPECT_EQ(host(format("stat -c %u {}/*/planted", base_)), format("{}\n", kAnn));
}

TEST_F(RootHostileUser, NoNamespaceOfTheirMakingIsServedAndNoTaskCanCall) {
  for (const char* flags : {"-cm", "-cn"})
    EXPECT_TRUE(refused(try_as(kAnn, format("unshare {} stockade ps", flags)), {"launcher"}))
        << flags;
  // A client in a user namespace would refuse by itself, since root seems to be nobody there.
  write("../outside/reach.py", format(R"(import os, sys
from stockade.control import Place
try:
    Place("{}/tasks/{}", sys.argv[1]).ask_launcher(wants_journal=True)
    print("served")
except Exception as error:
    print(error)
)",
                                      store_of(kAnn), own_));
  const std::string reach =
      format("env PYTHONPATH={}/sdk python3 -B {}/reach.py", world().sources, outside_);
  EXPECT_EQ(as(kAnn, format("{} {}", reach, socket_)), "served\n");
  for (const char* flags : {"-cm", "-cn"})
    EXPECT_TRUE(contains(as(kAnn, format("unshare {} {} {}", flags, reach, socket_)),
                         "of a user's making"));
  EXPECT_TRUE(
      refused(try_as(kAnn, format("stockade run --write {} -- true", socket_)), {"own directory"}));
  host(format("ln {0} {0}2", socket_));
  EXPECT_TRUE(
      contains(as(kAnn, format("stockade run --write {0}2 --read {1}/sdk --read {2} -- {3} {0}2",
                               socket_, world().sources, outside_, reach)),
               "does not serve"));
}

TEST_F(RootHostileUser, ASetuidFileOfRootsCanBeMadeButNeverReached) {
  as(kAnn, format("stockade image import -q {}/base.tar base", outside_));
  as(kAnn, "mkdir -p ../.local/state/stockade/volumes/local");
  const std::string made = run_raw(
      "for d in /v /draft /local /w; do cp /bin/true $d/t; chown 0:0 $d/t; chmod 4755 $d/t; done "
      "2>/dev/null; echo done",
      [&](auto& request) {
        request.home.own = home_of(kAnn) + "/.local/state/stockade";
        request.spec.process.user = "root";
        request.spec.files.write = {{home_of(kAnn) + "/project", "/w"}};
        request.spec.files.volumes = {
            {"v", "/v"}, {"stockade-image-draft", "/draft"}, {"local", "/local"}};
      });
  EXPECT_EQ(made, "done\n");
  EXPECT_EQ(host(format("find {} ! -uid {} -type f; find {} -name t | wc -l", home_of(kAnn), kAnn,
                        home_of(kAnn))),
            "2\n");
  host(format("chmod 4755 {}/volumes/*/t", store_of(kAnn)));
  for (const char* volume : {"v", "stockade-image-draft"}) {
    struct statvfs mount{};
    ASSERT_EQ(fstatvfs(opened(format("volumes/{}/t", volume)).get(), &mount), 0);
    EXPECT_TRUE(mount.f_flag & ST_NOSUID);
  }
  EXPECT_NE(try_as(kAnn, format("ls {}/volumes", store_of(kAnn))).code, 0);
}

TEST_F(RootHostileUser, TheGatewayIsTheirsInTheirNetworkAndHasNoLowPort) {
  write("../outside/net.sh", format(R"(
    ip link set lo up; echo 1024 >/proc/sys/net/ipv4/ip_unprivileged_port_start
    ann() {{ setpriv --reuid {0} --regid {0} --clear-groups env -u STOCKADE_HOME HOME={1} \
             STOCKADE_LAUNCHER={2} {3} "$@"; }}
    python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 & server=$!
    cd {1}/project; until curl -so /dev/null 127.0.0.1:8000; do sleep 0.05; done
    ann run --publish 81:80 -- true 2>&1 | grep -c 'Permission denied'
    id=$(ann run -d --publish 8100:80 --allow localhost:8000)
    ann exec $id -- setsid -f python3 -c 'import socket, time
s = socket.create_connection(("127.0.0.1", 8000)); time.sleep(30)' >/dev/null 2>&1 </dev/null &
    until ss -Htn 'dport = 8000' | grep -q ESTAB; do sleep 0.05; done
    ss -Htnea '( dport = 8000 or sport = 8100 )' | grep -v TIME-WAIT | grep -o 'uid:[0-9]*' | uniq
    ann cancel -q --grace 0 $id; kill $server; wait)",
                                    kAnn, home_of(kAnn), socket_, world().stockade()));
  EXPECT_EQ(host("unshare --net --mount sh -e ../outside/net.sh"), format("1\nuid:{}\n", kAnn));
}

TEST_F(RootHostileUser, AFloodOfConnectionsHoldsUpNoOtherUser) {
  start_launcher({"--tasks", "2"});
  std::vector<Channel> flood;
  int turned_away = 0;
  for (int count = 0; count < 100; ++count) {
    try {
      flood.push_back(greeted());
    } catch (const Error& error) {
      turned_away += error.kind() == ErrorKind::kBusy;
    }
  }
  EXPECT_EQ(flood.size(), 72);
  EXPECT_EQ(turned_away, 28);
  EXPECT_TRUE(printed(try_as(kBob, "stockade run -- echo ran"), "ran\n"));
  flood.clear();
  EXPECT_TRUE(eventually([&] { return try_as(kAnn, "stockade ps").code == 0; }));
}

TEST_F(RootHostileUser, RandomRequestsChangeNothingOutsideTheirStore) {
  const std::string before = listing(home_of(kBob)) + listing(store_of(kBob) + "/layers");
  std::mt19937 random(22);
  const auto pick = [&](const auto& all) { return all[random() % all.size()]; };
  const std::string way = format("../../../{}/stores/{}", kBob, base_name(store_of(kBob)));
  const Value::Array values = {own_,
                               bobs_,
                               "",
                               "..",
                               "/",
                               "/tmp",
                               "tasks",
                               "layers",
                               way,
                               way + "/layers",
                               home_of(kBob),
                               "apply",
                               0,
                               1,
                               -1,
                               true,
                               false,
                               Value(),
                               Value::Array{}};
  const Fd directory = opened("volumes");
  const Fd closed = open_at(AT_FDCWD, home_of(kBob), O_PATH);
  const Fd bytes = sealed_file("bytes", "[]");
  const std::vector<std::string_view> types = split(
      "open read_xattr replace remove image_folder start paused_layers write_in_task "
      "set_synced_base "
      "sweep migrate connect freeze fetch put applied remove_task tree_size make_checkpoint "
      "copy_from_live_task copy_to_live_task keep_image_draft release_image_layers setting secret",
      ' ');
  int answered = 0;
  for (int round = 0; round < 20'000; ++round) {
    Object body;
    for (int field = 0; field < 4; ++field) body.push_back({std::to_string(field), pick(values)});
    std::vector<int> fds(random() % 3);
    for (int& fd : fds) fd = pick(std::vector{directory.get(), closed.get(), bytes.get()});
    monitor_->send(pick(types), std::move(body), fds);
    const std::optional<Message> reply = monitor_->receive();
    ASSERT_TRUE(reply) << round;
    answered += reply->type != kFailedMessage;
  }
  EXPECT_GT(answered, 500);
  EXPECT_EQ(listing(home_of(kBob)) + listing(store_of(kBob) + "/layers"), before);
  EXPECT_EQ(as(kBob, format("stockade exec {} -- cat secret", bobs_)), "canary\n");
}

}  // namespace
}  // namespace stockade::test
