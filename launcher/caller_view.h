#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "protocol/control_socket.h"
#include "sandbox/mount.h"
#include "store/store.h"

namespace stockade::launcher {

// The part of the state directory that one caller may read and change. Every descriptor
// that it gives out is on a read-only bind mount that is attached nowhere. So ".." leads no further
// up, and the mount tells where a descriptor is when the caller sends it back.
//
// Each method throws not_for_this_caller() for a file outside the view, and ENOENT for another
// caller's task.
class CallerView {
 public:
  static constexpr int kTop = -1;  // As a `directory`: the state directory itself.

  struct Scope {
    // An admitted user has a store to themselves. The rest is for a caller of the service.
    bool is_whole = false;
    std::string name;
    std::function<bool(const std::string& task)> owns;
    bool sees_all = false;
    bool approves = false;
  };

  CallerView(const store::Store& store, Scope scope) : store_(store), scope_(std::move(scope)) {}

  bool is_whole() const { return scope_.is_whole; }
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
  // taken. `read_only` is as in protocol::reply::Frozen. Returns the descriptor for the caller.
  Fd show_frozen(const store::TaskRecord& task, int layers, int read_only);
  Fd take_frozen(const std::string& task);  // Empty unless that task's layers were shown.

 private:
  struct Frozen {
    std::string task;
    Fd layers;  // The supervisor's descriptor.
    Fd mount;
    Fd shown;  // The caller's.
  };

  bool may_read_layer(const std::string& id);
  std::string_view area_of(const std::string& place);
  const Frozen* frozen_at(int directory) const;
  Fd parent_to_change(const std::string& place, std::string_view patterns) const;

  const store::Store& store_;
  Scope scope_;
  std::set<std::string> owned_;  // Task ids.
  std::set<std::string> readable_layers_;
  std::map<std::string_view, sandbox::Mount> mounts_;  // By area.
  std::deque<Frozen> frozen_;                          // The newest is first.
};

// The failure for a caller that asks for more than it may have.
Error not_for_this_caller(std::string_view what);

}  // namespace stockade::launcher
