// What a worker that had been taken over could get from its monitor. Each test stops a real one,
// and speaks on its channel.

#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <csignal>

#include "base/json.h"
#include "base/os/channel.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/broker.h"
#include "protocol/control.h"
#include "protocol/control_socket.h"
#include "protocol/launch_spec.h"
#include "store/result.h"
#include "tests/support/confined.h"

namespace stockade::test {
namespace {

namespace broker = protocol::broker;

bool is_on_a_harmless_mount(int fd) {
  constexpr unsigned kFlags = ST_NOSUID | ST_NODEV | ST_RDONLY;
  struct statvfs status{};
  return fstatvfs(fd, &status) == 0 && (status.f_flag & kFlags) == kFlags;
}

class RootMonitor : public Confined {
 protected:
  void SetUp() override {
    Confined::SetUp();
    bobs_ = create("{'command': ['true']}", bob_);
    await(bobs_);
    own_ = started();
    take_over(new_worker());
  }

  void TearDown() override {
    channel_.reset();
    Confined::TearDown();
  }

  // Waits until the worker blocks on a lock, so that it is not in the middle of a request.
  void take_over(pid_t worker) {
    const auto is_waiting = [&] {
      const int call =
          std::stoi(read_file(AT_FDCWD, format("/proc/{}/syscall", worker)).insert(0, "0"));
      return call == SYS_flock;
    };
    ASSERT_TRUE(eventually(is_waiting));
    kill(worker, SIGSTOP);
    const Fd process(syscall(SYS_pidfd_open, worker, 0));
    channel_.emplace(
        Fd(check(syscall(SYS_pidfd_getfd, process.get(), kChannelFd, 0), "take a line")));
  }

  // Returns nothing if the monitor refuses.
  template <typename Request>
  std::optional<typename Request::Reply> ask(const Request& request) {
    protocol::send(*channel_, request);
    std::optional<Message> answer = channel_->receive();
    EXPECT_TRUE(answer.has_value()) << "the monitor has died";
    if (!protocol::is<typename Request::Reply>(answer)) return std::nullopt;
    return protocol::decode<typename Request::Reply>(*answer);
  }

  Fd opened(const std::string& path, int directory = -1, int flags = O_RDONLY) {
    const auto answer = ask(broker::Open{path, flags, directory});
    return answer ? answer->content.take() : Fd();
  }

  bool replaces(const std::string& place, const std::string& bytes) {
    const Fd parent = opened(parent_path(place));
    return parent &&
           ask(broker::Replace{base_name(place), parent.get(), sealed_file("bytes", bytes)});
  }

  bool removes(const std::string& place) {
    const Fd parent = opened(parent_path(place));
    return parent && ask(broker::Remove{base_name(place), parent.get()});
  }

  // Why the worker's task did not start with that change to a plain request; empty if it did.
  std::string refusal_of(
      const std::function<void(protocol::RunRequest&, protocol::LaunchSpec&)>& change) {
    stockade({"rm", "--force", own_});
    protocol::RunRequest request{.policy_record = {.as_written = Object{}, .found = Object{}},
                                 .command = {"true"},
                                 .workspace_is_named = true};
    protocol::LaunchSpec spec{.files = {.workspace = {workspace_}}};
    change(request, spec);
    request.spec = spec;
    const Fd secrets = sealed_file("none", "{}");
    const auto answer = ask(broker::Start{request, std::vector{secrets.get()}});
    if (!answer) return "the monitor";
    Message first = Channel(answer->content.take()).receive().value();
    if (protocol::is<protocol::reply::Started>(first)) return "";
    return store::Result::from(protocol::decode<protocol::reply::Ended>(first).result).reason;
  }

  std::string own_;
  std::string bobs_;
  std::optional<Channel> channel_;
};

TEST_F(RootMonitor, ItOpensOnlyTheCallersPartOfTheStateDirectoryAndOnlyToRead) {
  const Fd task = opened("tasks/" + own_);
  const Fd tasks = opened("tasks");
  for (const std::string& name : Words{"tasks/{}/task.json", "service/tickets/{1}/{0}"}) {
    EXPECT_TRUE(opened(fmt::format(fmt::runtime(name), own_, "ann"))) << name;
    EXPECT_FALSE(opened(fmt::format(fmt::runtime(name), bobs_, "bob"))) << name;
  }
  for (const std::string& path :
       Words{"", ".", "signing-key", "key", "tokens", "service", "service/salt", "/etc/passwd",
             format("tasks/{}/../{}", own_, bobs_), "drafts/../signing-key"})
    EXPECT_FALSE(opened(path)) << path;
  EXPECT_TRUE(opened(own_, tasks.get()));
  for (const std::string& path : Words{bobs_, "./" + bobs_, "..", bobs_ + '\0', state_ + "/key"})
    EXPECT_FALSE(opened(path, tasks.get())) << path;
  EXPECT_FALSE(opened("../" + bobs_, task.get()));
  EXPECT_FALSE(opened("control.sock", task.get()));

  const Fd foreign = open_at(AT_FDCWD, format("{}/tasks/{}", state_, own_), O_PATH);
  EXPECT_FALSE(opened("task.json", foreign.get()));
  EXPECT_FALSE(ask(broker::ReadXattr{"user.a", foreign.get()}));
  EXPECT_TRUE(ask(broker::ReadXattr{"user.a", task.get()}));
  const Fd journal = opened("journal.jsonl", task.get(), O_RDWR | O_TRUNC);
  EXPECT_LT(::write(journal.get(), "x", 1), 0);
  EXPECT_GT(status_of(journal.get()).st_size, 0);

  on(own_, "POST exec",
     format("{{'command': ['sh', '-c', 'ln -s {} /tmp/l; touch /tmp/key']}}", state_));
  EXPECT_TRUE(opened("files/tmp/key", task.get()));
  EXPECT_FALSE(opened("files/tmp/l/key", task.get()));
}

TEST_F(RootMonitor, ItOpensOnlyTheCallersLayersAndNeverTheirHolders) {
  const std::string theirs = create("{'command': ['touch', '/tmp/secret']}", bob_);
  await(theirs);
  stockade({"checkpoint", theirs});
  on(own_, "POST exec", "{'command': ['touch', '/tmp/mine']}");
  stockade({"checkpoint", own_});
  const auto layer_with = [&](const char* file) {
    return std::string(
        trim(host(format("cd ../state; dirname $(dirname layers/*/tree/{})", file))));
  };
  const std::string mine = layer_with("mine");
  const std::string secret = layer_with("secret");
  const Fd tree = opened(mine + "/tree");
  const Fd layer = opened(mine, -1, O_PATH);
  EXPECT_TRUE(opened("mine", tree.get()));
  for (const std::string& path : Words{"layers", secret, secret + "/tree/secret", mine + "/holders",
                                       mine + "/tree/../holders", "bases"})
    EXPECT_FALSE(opened(path)) << path;
  EXPECT_TRUE(opened("tree", layer.get()));
  for (const std::string& path : Words{"holders", "./holders", "..", "../../" + secret})
    EXPECT_FALSE(opened(path, layer.get())) << path;
  EXPECT_FALSE(opened("../holders", tree.get()));
  for (const int fd : {tree.get(), layer.get()}) EXPECT_TRUE(is_on_a_harmless_mount(fd));
}

TEST_F(RootMonitor, ATasksFilesComeOnAMountWithoutSetuidOrDevices) {
  on(own_, "POST exec", "{'command': ['touch', '/tmp/mine']}");
  EXPECT_TRUE(is_on_a_harmless_mount(opened(format("tasks/{}/files/tmp/mine", own_)).get()));
  const auto frozen = ask(broker::Freeze{own_}).value();
  EXPECT_TRUE(is_on_a_harmless_mount(frozen.layers->get()));
  EXPECT_TRUE(is_on_a_harmless_mount(opened("tmp/mine", frozen.layers->get()).get()));
  EXPECT_FALSE(opened("..", frozen.layers->get()));
  EXPECT_FALSE(is_on_a_harmless_mount(open_at(AT_FDCWD, state_, O_PATH).get()));
}

TEST_F(RootMonitor, AConnectionThatItGivesIsRestrictedAndSoWidensNotEvenRootsTask) {
  Channel given(duplicate(ask(broker::Connect{own_}).value().content.get()));
  protocol::send(given, protocol::request::Freeze{});
  EXPECT_THROW(protocol::expect<protocol::reply::Frozen>(given), Error);

  const std::string id = detach({});
  const Fd task = open_at(AT_FDCWD, format("{}/tasks/{}", state_, id), O_PATH);
  const auto grant = [&](bool is_restricted) {
    Channel control(protocol::connect_for_control(task.get()));
    if (is_restricted) protocol::send(control, protocol::request::Restrict{});
    protocol::send(control, protocol::request::GrantPath{outside_, "/more", "test"});
    protocol::expect<protocol::reply::ChangeOutcome>(control);
  };
  EXPECT_THROW(grant(true), Error);
  EXPECT_NO_THROW(grant(false));
  stockade({"cancel", "--grace", "0", id});
}

TEST_F(RootMonitor, ItChangesNothingThatRootBelieves) {
  const std::string before = listing(format("{}/tasks/{}", state_, bobs_));
  EXPECT_TRUE(replaces(format("tasks/{}/applied", own_), "1"));
  for (const std::string& place :
       Words{format("tasks/{}/task.json", own_), format("tasks/{}/applied", bobs_), "live/" + own_,
             "service/queue/" + own_, "service/tickets/ann/" + bobs_, "applying/intent",
             "images/names/base:latest", format("tasks/{}/files/tmp/applied", own_)})
    EXPECT_FALSE(replaces(place, "{}")) << place;
  for (const std::string& place : Words{"tasks/" + bobs_, "tasks/" + own_, "live/" + own_})
    EXPECT_FALSE(removes(place)) << place;
  const auto expect_only_own = [&]<typename Request>(const Request&) {
    EXPECT_FALSE(ask(Request{bobs_})) << Request::kType;
    EXPECT_TRUE(ask(Request{own_})) << Request::kType;
  };
  expect_only_own(broker::RemoveTask{});
  expect_only_own(broker::Sweep{});
  expect_only_own(broker::Migrate{});
  expect_only_own(broker::Withdrawn{});
  expect_only_own(broker::Freeze{});
  expect_only_own(broker::Connect{});
  EXPECT_EQ(listing(format("{}/tasks/{}", state_, bobs_)), before);
  EXPECT_FALSE(
      ask(broker::Accept{"k", "2026-01-01T00:00:00.000000000Z", "", sealed_file("request", "{}")}));

  const std::string digest = save("");
  EXPECT_FALSE(replaces(format("revisions/{}.jsonl", digest), ""));
  EXPECT_TRUE(replaces("revisions/00.jsonl", ""));
  const std::string approval = format("approvals/{}.json", digest);
  const auto approving = [](const std::string& which, const char* name, bool is_bounded = true) {
    return to_json(
        Object{{"digest", which}, {"name", name}, {"bounded", is_bounded}, {"time", ""}});
  };
  EXPECT_FALSE(replaces(approval, approving(digest, "trial", false)));
  EXPECT_FALSE(replaces(approval, approving(format("../tasks/{}/task", own_), "trial")));
  EXPECT_TRUE(replaces(approval, approving(digest, "trial")));
  EXPECT_TRUE(removes(approval));
  call(format("PUT /v1/revisions/{}/approval", digest));
  EXPECT_TRUE(replaces("approvals/00.json", approving("00", "other")));
  EXPECT_FALSE(replaces("approvals/00.json", approving("00", "trial")));
  EXPECT_FALSE(replaces(approval, approving(digest, "other")));
  EXPECT_FALSE(removes(approval));
}

TEST_F(RootMonitor, RootWritesNothingOnTheWordOfItsUnfinishedApply) {
  const Value directory = Value::Array{0, "made", "", 3, 0755, false, 0, 0, ""};
  EXPECT_TRUE(replaces("applying/" + own_, to_json(Object{{"task", bobs_},
                                                          {"commits", true},
                                                          {"caller", Caller().to_value()},
                                                          {"roots", Value::Array{outside_}},
                                                          {"steps", Value::Array(1, directory)}})));
  EXPECT_TRUE(contains(stockade({"ps"}).err, format("an apply of task {} was cut short", own_)));
  EXPECT_EQ(host("find ../outside -name made"), "");
  EXPECT_TRUE(removes("applying/" + own_));
}

TEST_F(RootMonitor, ItGivesOnlyTheSecretsThatTheCallerMayUse) {
  EXPECT_TRUE(ask(broker::OpenSetting{state_ + "/key"}));
  EXPECT_FALSE(ask(broker::OpenSetting{state_ + "/signing-key"}));
  EXPECT_TRUE(ask(broker::RunForSecret{"rev key"}));
  EXPECT_FALSE(ask(broker::RunForSecret{"tac key"}));
}

TEST_F(RootMonitor, ItStartsATaskOnlyAsTheCallerAndWithinItsPaths) {
  EXPECT_EQ(refusal_of([](protocol::RunRequest& request, protocol::LaunchSpec& spec) {
              spec.files.volumes.insert({"ann.v", "/v"});
              request.id = "000000000000";
              request.name = "claimed";
            }),
            "");
  EXPECT_EQ(await(own_)["status"].text(), "exited");
  EXPECT_EQ(stockade({"show", "claimed"}).code, store::kExitRefused);
  EXPECT_EQ(host(format("jq .caller.uid ../state/tasks/{}/task.json", own_)),
            format("{}\n", kTestUser));

  EXPECT_TRUE(contains(refusal_of([&](protocol::RunRequest& request, protocol::LaunchSpec& spec) {
                         request.allowed_paths = policies::AllowedPaths{.writable = {"/"}};
                         spec.files.read.insert({outside_});
                       }),
                       "beyond the paths"));
  for (const char* volume : {"bob.v", "ann.v/../bob.v"}) {
    EXPECT_EQ(refusal_of([&](protocol::RunRequest&, protocol::LaunchSpec& spec) {
                spec.files.volumes.insert({volume, "/v"});
              }),
              "the monitor");
  }
  EXPECT_EQ(refusal_of([](protocol::RunRequest&, protocol::LaunchSpec& spec) {
              spec.egress.published = {81};
            }),
            "the monitor");
  EXPECT_EQ(refusal_of([&](protocol::RunRequest& request, protocol::LaunchSpec&) {
              request.image = {.digest = "00", .folder = outside_};
            }),
            "the monitor");
  EXPECT_EQ(refusal_of([](protocol::RunRequest&, protocol::LaunchSpec& spec) {
              spec.files.image_folder = "/app";
            }),
            "the monitor");
  EXPECT_EQ(refusal_of([&](protocol::RunRequest& request, protocol::LaunchSpec&) {
              request.origin_id = bobs_;
            }),
            "the monitor");
}

}  // namespace
}  // namespace stockade::test
