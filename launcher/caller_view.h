#pragma once

#include <set>

#include "launcher/broker_context.h"
#include "sandbox/mount.h"

namespace stockade::launcher {

// The part of the state directory that one caller's worker may see and change. Its descriptors are
// of read-only mounts that are attached nowhere, so one that comes back shows where it is, and none
// leads further up.
class CallerView {
 public:
  CallerView(const BrokerContext& office, const protocol::CallerRights& caller_rights)
      : context_(office), caller_rights_(caller_rights) {}

  bool owns(const std::string& task);

  // A `directory` of -1 is the top. It follows no link, and opens only to read.
  Fd open(int directory, const std::string& path, int flags);
  // The place in the state directory of `path` beneath `directory`. Throws if it is out of sight.
  std::string place_of(int directory, const std::string& path);
  void replace(int directory, const std::string& name, const std::string& bytes);
  void remove(int directory, const std::string& name);

  // A frozen task's layers are on its supervisor's mount. They are in sight until they are taken.
  void show_frozen(const std::string& task, int layers);
  Fd take_frozen(const std::string& task);  // Empty if they are not that task's.

 private:
  std::string_view area_of(const std::string& place);
  Fd parent_to_change(const std::string& place, std::string_view patterns) const;

  const BrokerContext& context_;
  const protocol::CallerRights& caller_rights_;
  std::set<std::string> owned_;
  std::map<std::string_view, sandbox::Mount> mounts_;  // By area.
  std::string frozen_task_;
  Fd frozen_;
};

// What a worker is told when it asks for more than it may have.
Error not_for_a_worker(std::string_view what);

}  // namespace stockade::launcher
