#pragma once

#include <string>

#include "engine/remote/remote_broker.h"

namespace stockade::engine {

// The broker of a user whom the launcher has admitted. The user's tasks, layers, images and volumes
// are in a store that only root can open. The connection outlives the launcher.
class LauncherLink : public RemoteBroker {
 public:
  struct Opened {
    Fd connection;
    std::string state;
  };
  // Opens the store that goes with the user's own state directory, `own`. Throws kUnavailable if no
  // launcher of root's listens at `socket`, and kForbidden if it does not admit this process.
  static Opened open(const std::string& socket, const std::string& own);

  explicit LauncherLink(Opened opened)
      : RemoteBroker(std::move(opened.connection), opened.state, opened.state) {}

  uint64_t tree_size(int directory) const override;
  std::string take_notices(const Home& home) const override;
  store::Result make_checkpoint(const store::Store& store, const store::CheckpointSource& source,
                                const std::function<void()>& on_copied) const override;
  store::RetentionReport collect_garbage(const store::Store& store, const RetentionLimits& limits,
                                         bool even_unapplied) const override;
  std::string keep_image_draft(const store::Store& store, const std::string& config) const override;
  void release_image_layers(const store::Store& store) const override;
  std::vector<std::string> copy_from_live_task(const store::TaskRecord& record,
                                               const Copy& copy) const override;
  std::vector<std::string> copy_to_live_task(const store::TaskRecord& record,
                                             const Copy& copy) const override;
};

}  // namespace stockade::engine
