#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/os/channel.h"
#include "launcher/caller_view.h"
#include "protocol/broker.h"
#include "protocol/paused_task.h"
#include "store/layers/view.h"

namespace stockade::launcher {

namespace broker = protocol::broker;

// Does for one unprivileged process the few things that take root: the requests of
// protocol/broker.h. It assumes that the process is hostile, and checks every request. This class
// has the requests that a worker of the service and an admitted user share.
class Monitor {
 public:
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  virtual ~Monitor() = default;

  // Answers requests until the other end has gone.
  void serve(Channel& client);

  broker::Open::Reply answer(const broker::Open& request);
  broker::ReadXattr::Reply answer(const broker::ReadXattr& request);
  broker::Done answer(const broker::Replace& request);
  broker::Done answer(const broker::Remove& request);
  broker::PublicKey::Reply answer(const broker::PublicKey& request);
  broker::ImageFolder::Reply answer(const broker::ImageFolder& request);
  broker::Start::Reply answer(const broker::Start& request);
  broker::PausedLayers::Reply answer(const broker::PausedLayers& request);
  broker::TakeSnapshot::Reply answer(const broker::TakeSnapshot& request);
  broker::Done answer(const broker::ReleaseSnapshot& request);
  broker::Done answer(const broker::WriteInTask& request);
  broker::Done answer(const broker::SetSyncedBase& request);
  broker::Sweep::Reply answer(const broker::Sweep& request);
  broker::Done answer(const broker::Migrate& request);
  broker::Connect::Reply answer(const broker::Connect& request);
  broker::Freeze::Reply answer(const broker::Freeze& request);
  broker::Fetch::Reply answer(const broker::Fetch& request);
  broker::Done answer(const broker::Put& request);
  broker::Done answer(const broker::RecordMerge& request);
  broker::RemoveTask::Reply answer(const broker::RemoveTask& request);

 protected:
  // A live task's files, as the task's own user may see them.
  struct TaskRoot {
    Channel supervisor;
    store::View view;
    Caller user;
  };

  Monitor(const store::Store& store, CallerView::Scope scope, Caller user)
      : store_(store), view_(store, std::move(scope)), user_(std::move(user)) {}

  // Throws if the caller may not make a request of this type now.
  virtual void check_allowed(std::string_view type) = 0;
  // Answers a request that only this kind of caller may make. Returns false for any other.
  virtual bool answer_own(Channel& client, Message& message) = 0;
  // As the functions of vetting.h.
  virtual protocol::RunRequest vet(const protocol::RunRequest& asked,
                                   const std::string& image_folder) const = 0;

  // Has `monitor` answer the message if it is one of the requests. Returns whether it was.
  template <typename... Requests>
  static bool answer_among(auto& monitor, Channel& client, Message& message) {
    const auto offer = [&]<typename Request>() {
      if (!protocol::is<Request>(message)) return false;
      protocol::send(client, monitor.answer(protocol::decode<Request>(message)));
      return true;
    };
    return (offer.template operator()<Requests>() || ...);
  }

  static std::string bytes_of(int file);
  // Each throws ENOENT for a task that the caller may not see.
  store::TaskRecord task_named(const std::string& id);
  TaskRoot enter_task(const std::string& id, const protocol::request::Enter& request);
  bool has_paused_task() const { return paused_.has_value(); }

  const store::Store& store_;
  CallerView view_;
  Caller user_;  // Whose rights the other process has.

 private:
  static void restrict(Channel& supervisor, const store::TaskRecord& task);
  protocol::RunRequest vet_with_folder(const protocol::RunRequest& asked) const;
  store::TaskRecord task_to_sync(const std::string& id);

  std::set<std::string> image_folders_;  // The answers to broker::ImageFolder.
  std::optional<protocol::Snapshot> snapshot_;
  std::optional<protocol::reply::Paused> paused_;
};

}  // namespace stockade::launcher
