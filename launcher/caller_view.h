#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "launcher/broker_context.h"
#include "sandbox/mount.h"

namespace stockade::launcher {

// The part of the state directory that one caller's worker may read and change. Every descriptor
// that it gives out is on a read-only bind mount that is attached nowhere. So ".." leads no further
// up, and the mount tells where a descriptor is when the worker sends it back.
//
// Each method throws not_for_a_worker() for a file outside the view, and ENOENT for another
// caller's task.
class CallerView {
 public:
  static constexpr int kTop = -1;  // As a `directory`: the state directory itself.

  CallerView(const BrokerContext& context, const protocol::CallerRights& caller)
      : context_(context), caller_(caller) {}

  // Whether the caller may see the task.
  bool owns(const std::string& task);
  void add_task(const std::string& id) { owned_.insert(id); }  // One that is in no queue.

  // Opens only for reading, whatever `flags` say, and follows no symbolic link.
  Fd open(int directory, const std::string& path, int flags);
  // Returns the path, within the state directory, of `path` beneath `directory`. It is empty for a
  // file that is in view, but in a frozen task's layers or too deep to name.
  std::string place_of(int directory, const std::string& path);
  void replace(int directory, const std::string& name, const std::string& bytes);
  void remove(int directory, const std::string& name);

  // Adds a frozen task's upper layers, as its supervisor gave them, to the view until they are
  // taken. Returns the descriptor to give to the worker.
  Fd show_frozen(const store::TaskRecord& task, int layers);
  Fd take_frozen(const std::string& task);  // Empty unless that task's layers were shown.

 private:
  bool may_read_layer(const std::string& id);
  std::string_view area_of(const std::string& place);
  Fd parent_to_change(const std::string& place, std::string_view patterns) const;

  const BrokerContext& context_;
  const protocol::CallerRights& caller_;
  std::set<std::string> owned_;  // Task ids.
  std::set<std::string> readable_layers_;
  std::map<std::string_view, sandbox::Mount> mounts_;  // By area.
  std::string frozen_task_;
  Fd frozen_;        // The supervisor's descriptor.
  Fd frozen_shown_;  // The worker's.
  std::optional<sandbox::Mount> frozen_mount_;
};

// The failure for a worker that asks for more than it may have.
Error not_for_a_worker(std::string_view what);

}  // namespace stockade::launcher
