// The launcher's decisions: whose task starts next, and what a worker may have a supervisor run.

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "launcher/service/queue.h"
#include "launcher/vetting.h"

namespace stockade::test {
namespace {

// Starts every task that may start, and returns their ids run together.
std::string start_all_queued(launcher::Queue& queue, const protocol::CallerTable& limits) {
  std::string ids;
  while (const auto entry = queue.next(limits)) ids += entry->id;
  return ids;
}

TEST(LauncherQueue, CallersTakeTurnsAndEachOnesTasksKeepTheirOrder) {
  launcher::Queue queue;
  queue.tasks_of("ann").waiting = {"a", "b", "c"};
  queue.tasks_of("bob").waiting = {"X", "Y"};
  EXPECT_EQ(start_all_queued(queue, {.most_running = 3}), "aXb");
  EXPECT_EQ(start_all_queued(queue, {.most_running = 10}), "Yc");
}

TEST(LauncherQueue, ACallerAtItsLimitDoesNotHoldUpAnother) {
  launcher::Queue queue;
  queue.tasks_of("ann").waiting = {"a", "b"};
  queue.tasks_of("bob").waiting = {"X", "Y"};
  const protocol::CallerTable limits{.by_name = {{"ann", {.most_running = 1}}}, .most_running = 9};
  EXPECT_EQ(start_all_queued(queue, limits), "aXY");
  queue.put_back({"ann", "a"});
  EXPECT_EQ(start_all_queued(queue, limits), "a");
  queue.withdraw("b");
  EXPECT_EQ(start_all_queued(queue, {.most_running = 9}), "");
}

TEST(LauncherQueue, CallsUnderWayCountTowardsAFullQueue) {
  launcher::Queue queue;
  const protocol::CallerRights ann{.name = "ann", .most_running = 1, .most_waiting = 1};
  const protocol::CallerRights unlimited{.name = "op", .most_waiting = UINT64_MAX};
  const protocol::CallerTable limits{.most_running = 2, .most_waiting = 1};
  queue.tasks_of("ann").running = 1;
  EXPECT_FALSE(queue.is_full_for(ann, limits));
  queue.tasks_of("ann").arriving = 1;
  EXPECT_TRUE(queue.is_full_for(ann, limits));
  EXPECT_FALSE(queue.is_full_for(unlimited, limits));
  queue.tasks_of("bob").waiting = {"X"};
  EXPECT_TRUE(queue.is_full_for(unlimited, limits));
}

protocol::RunRequest vetted_for_ann(const std::function<void(protocol::RunRequest&)>& change,
                                    const std::string& image_folder = {}) {
  protocol::RunRequest asked;
  change(asked);
  protocol::Job job{.kind = protocol::Job::Kind::kTask, .task = "0123456789ab"};
  job.service.home.state = "/state";
  const protocol::CallerRights ann{
      .name = "ann", .user = {.uid = 1234}, .allowed_paths = {.readable = {"/srv/ann"}}};
  return launcher::vetted(asked, job, ann, {.cgroup_parent = "tasks"}, image_folder);
}

TEST(LauncherVetting, AWorkerCannotChooseWhoOrWhereItsTaskIs) {
  const protocol::RunRequest run = vetted_for_ann([](protocol::RunRequest& asked) {
    asked.command = {"true"};
    asked.caller.uid = 0;
    asked.home.state = "/elsewhere";
    asked.cgroup_parent = "/";
    asked.id = "ffffffffffff";
    asked.name = "taken";
    asked.tied_to = 1;
    asked.origin = protocol::Origin::kResume;
    asked.origin_id = "aaaaaaaaaaaa";
    asked.allowed_paths = policies::AllowedPaths{.writable = {"/"}};
  });
  EXPECT_EQ(run.command, std::vector<std::string>{"true"});
  EXPECT_EQ(run.caller.uid, 1234U);
  EXPECT_EQ(run.home.state, "/state");
  EXPECT_EQ(run.cgroup_parent, "tasks");
  EXPECT_EQ(run.id, "0123456789ab");
  EXPECT_EQ(run.name, "");
  EXPECT_EQ(run.tied_to, 0);
  EXPECT_EQ(run.origin, protocol::Origin::kFork);
  EXPECT_TRUE(run.allowed_paths.value().holds("/srv/ann/a", false));
  EXPECT_FALSE(run.allowed_paths.value().holds("/srv/ann/a", true));
}

TEST(LauncherVetting, OnlyTheCallersOwnVolumesPass) {
  const auto with_volume = [](const char* name) {
    vetted_for_ann([&](auto& asked) { asked.spec.files.volumes.insert({name, "/v"}); });
  };
  EXPECT_NO_THROW(with_volume("ann.v"));
  for (const char* name : {"bob.v", "anna.v", "ann.v/../bob.v"})
    EXPECT_THROW(with_volume(name), Error) << name;
}

TEST(LauncherVetting, PortsReplaysAndForeignImageFoldersAreRefused) {
  EXPECT_THROW(vetted_for_ann([](auto& asked) { asked.spec.egress.published = {80}; }), Error);
  EXPECT_THROW(vetted_for_ann([](auto& asked) { asked.harness = HarnessRun{.replays = true}; }),
               Error);
  const auto from_image = [](protocol::RunRequest& asked) {
    asked.spec.files.image_folder = "/app";
    asked.image = {.digest = "00", .folder = "/state/copy"};
  };
  EXPECT_NO_THROW(vetted_for_ann(from_image, "/state/copy"));
  EXPECT_THROW(vetted_for_ann(from_image, "/state/other"), Error);
  EXPECT_THROW(vetted_for_ann(from_image), Error);
}

TEST(LauncherVetting, AnAdmittedUserChoosesNoIdsStoreCgroupOrPathOfRoots) {
  const launcher::UserSession session{
      {.uid = 1234, .gid = 5, .groups = {6}}, "/store", "/cgroup", {.most_tasks = 7}};
  const auto vet = [&](const std::function<void(protocol::RunRequest&)>& change) {
    protocol::RunRequest asked{.caller = {.groups = {0}}, .home = {"/etc"}, .cgroup_parent = "/"};
    change(asked);
    return launcher::vetted(asked, session, "");
  };
  const protocol::RunRequest run = vet([](auto& asked) { asked.name = "job"; });
  EXPECT_EQ(format("{} {} {} {} {} {} {}", run.caller.uid, run.caller.gid, run.caller.groups.at(0),
                   run.home.state, run.cgroup_parent, run.admitted.value().most_tasks, run.name),
            "1234 5 6 /store /cgroup 7 job");
  for (const std::string& bad : {std::string("../x"), std::string(".."), std::string("a\0b", 3)}) {
    EXPECT_THROW(vet([&](auto& asked) { asked.name = bad; }), Error);
    EXPECT_THROW(vet([&](auto& asked) { asked.id = bad; }), Error);
    EXPECT_THROW(vet([&](auto& asked) { asked.origin_id = bad; }), Error);
    EXPECT_THROW(vet([&](auto& asked) { asked.spec.files.volumes = {{bad, "/v"}}; }), Error);
    EXPECT_THROW(vet([&](auto& asked) { asked.image = {.digest = bad}; }), Error);
    EXPECT_THROW(vet([&](auto& asked) { asked.image = {.digest = "00", .folder = bad}; }), Error);
  }
}

}  // namespace
}  // namespace stockade::test
