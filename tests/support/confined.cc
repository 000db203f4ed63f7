#include "tests/support/confined.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stockade::test {

void Confined::SetUp() {
  environment_.emplace_back("BOBS_KEY=dummy-key-of-bob");
  Served::SetUp();
  host(format("chown {} .; chmod 700 ../state; echo dummy-key-in-a-file >../state/key", kTestUser));
  configure(format(R"(
    [credentials]
    by_variable = {{ from_env = 'SERVICE_KEY', hosts = ['api.test'], env = 'A' }}
    by_file = {{ from_file = 'key', hosts = ['api.test'], env = 'B' }}
    by_command = {{ from_command = 'rev key', hosts = ['api.test'], env = 'C' }}
    bobs = {{ from_env = 'BOBS_KEY', hosts = ['api.test'], env = 'D' }}
    bobs_command = {{ from_command = 'tac key', hosts = ['api.test'], env = 'E' }}
    [callers.bob]
    user = {}
    credentials = ['bobs', 'bobs_command']
    [callers.ann]
    user = {}
    scopes = ['run', 'read', 'approve']
    providers = ['local']
    credentials = ['by_variable', 'by_file', 'by_command']
    images = ['base']
    writable = ['{}'])",
                   kBobsUser, kTestUser, workspace_));
  ann_ = as("ann");
  bob_ = as("bob");
}

std::string Confined::started(const std::string& more) const {
  std::string id = create(format("{{'workspace': '{}'{}}}", workspace_, more), ann_);
  EXPECT_TRUE(await(id, "started", ann_)["started"].flag());
  return id;
}

std::string Confined::ended(const std::string& script, const std::string& more) const {
  std::string id = create(
      format("{{'workspace': '{}', 'command': ['sh', '-ec', '{}']{}}}", workspace_, script, more),
      ann_);
  const Value result = await(id, "ended", ann_);
  EXPECT_EQ(result["exit_code"].maybe<int>(), 0)
      << result["reason"].text() << on(id, "GET output?stream=stderr").text;
  return id;
}

Reply Confined::on(const std::string& id, const std::string& request,
                   const std::string& body) const {
  const size_t space = request.find(' ');
  return call(format("{} /v1/tasks/{}/{}", request.substr(0, space), id, request.substr(space + 1)),
              body, ann_);
}

pid_t Confined::new_worker(const std::vector<pid_t>& known) const {
  std::vector<pid_t> found;
  const auto is_one = [&] {
    found.clear();
    for (const pid_t monitor : children_of(service_->pid())) {
      for (const pid_t child : children_of(monitor)) {
        if (name_of(child) == "stockade-worker" && std::ranges::count(known, child) == 0)
          found.push_back(child);
      }
    }
    return found.size() == 1;
  };
  if (!eventually(is_one)) throw Error(format("there are {} new workers", found.size()));
  return found[0];
}

}  // namespace stockade::test
