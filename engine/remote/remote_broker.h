#pragma once

#include <mutex>
#include <string>

#include "base/os/channel.h"
#include "engine/broker.h"

namespace stockade::engine {

// Turns each privileged step into a request of protocol/broker.h to a monitor, and throws what the
// monitor refuses with. A forked child may use it while its parent waits.
class RemoteBroker : public virtual Broker {
 public:
  // `real_state` is the state directory's path with no symbolic link in it.
  RemoteBroker(Fd monitor, std::string state, std::string real_state)
      : monitor_(std::move(monitor)),
        state_(std::move(state)),
        real_state_(std::move(real_state)) {}

  const std::string& state() const { return state_; }

  // FileAccess.
  void replace_file(int directory, const std::string& name, std::string_view bytes) const override;
  void replace_file_durably(int directory, const std::string& name,
                            std::string_view bytes) const override;
  void remove_tree(int parent, const std::string& name) const override;
  std::optional<std::string> read_xattr(int fd, const std::string& name) const override;
  uid_t state_owner() const override { return 0; }

  // Broker.
  protocol::SupervisorLink start_task(protocol::RunRequest request,
                                      const std::vector<int>& files) const override;
  Fd connect(const store::TaskRecord& record, const WaitNotice& notice) const override;
  std::optional<protocol::FrozenTask> freeze(const store::TaskRecord& record,
                                             const WaitNotice& notice) const override;
  std::vector<std::string> sweep(const std::string& state, const WaitNotice& notice) const override;
  void restore_claim(const store::Store& store, const store::TaskRecord& record) const override;
  void migrate(const store::TaskRecord& record, const WaitNotice& notice) const override;
  std::optional<store::Removed> remove_ended_task(const store::Store& store,
                                                  const store::TaskRecord& record,
                                                  bool gives_up_apply) const override;
  void unlock_task_files() const override {}  // The monitor opens what this process cannot.
  PausedTask await_pause(protocol::SupervisorLink& link) const override;
  std::unique_ptr<protocol::Snapshot> take_snapshot(protocol::RunRequest request,
                                                    int secrets) const override;
  void write_in_task(const store::TaskRecord& record, const std::vector<store::TaskWrite>& writes,
                     int bytes) const override;
  void set_synced_base(const store::TaskRecord& record,
                       const store::TaskRecord& snapshot) const override;
  void record_merge(const store::Store& store, const store::TaskRecord& record,
                    const store::MergeEvent& event) const override;
  std::string public_key(const std::string& state) const override;
  std::string keep_image_folder(const store::Store& store, const std::string& digest,
                                const std::string& folder, const Caller& owner) const override;
  store::Fetched fetch_from_live_task(const store::TaskRecord& record,
                                      const std::string& path) const override;
  void put_in_live_task(const store::TaskRecord& record, const std::string& path,
                        int bytes) const override;

 protected:
  template <typename Request>
  typename Request::Reply ask(const Request& request) const {
    const std::scoped_lock one_at_a_time(mutex_);
    protocol::send(monitor_, request);
    std::optional<Message> reply = monitor_.receive();
    if (!reply)
      throw Error(ErrorKind::kUnavailable, "the launcher's monitor has gone", "try again");
    if (reply->type == kFailedMessage) throw failure_in(*reply);
    return protocol::decode<typename Request::Reply>(*reply);
  }

  long try_open(int directory, const std::string& path, int flags, mode_t mode,
                uint64_t resolve) const override;

 private:
  mutable std::mutex mutex_;
  mutable Channel monitor_;
  std::string state_;
  std::string real_state_;
};

}  // namespace stockade::engine
