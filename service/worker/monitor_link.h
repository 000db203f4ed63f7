#pragma once

#include <string>

#include "base/os/channel.h"
#include "protocol/service_jobs.h"
#include "service/worker/service_broker.h"

namespace stockade::service {

// The broker of a confined worker. It turns each privileged step into a request of
// protocol/broker.h to the worker's monitor, and throws what the monitor refuses with.
class MonitorLink : public ServiceBroker {
 public:
  MonitorLink(Channel& monitor, const protocol::Job& job) : monitor_(monitor), job_(job) {}

  // FileAccess.
  void replace_file(int directory, const std::string& name, std::string_view bytes) const override;
  void replace_file_durably(int directory, const std::string& name,
                            std::string_view bytes) const override;
  void remove_tree(int parent, const std::string& name) const override;
  std::optional<std::string> read_xattr(int fd, const std::string& name) const override;
  Fd open_setting(const std::string& path) const override;
  uid_t state_owner() const override { return 0; }

  // engine::Broker.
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
                                const std::string& folder, const Caller& owner,
                                const std::function<void(int directory)>& fill) const override;
  std::string run_for_secret(const std::string& command, const std::string& directory,
                             const Caller& user) const override;

  // ServiceBroker.
  std::string task_id(const store::QueueStore& queue, const std::string& caller,
                      const std::string& key) const override;
  bool accept(const store::QueueStore& queue, const store::QueueEntry& entry,
              const std::string& key) const override;
  void announce_withdrawal(const std::string& id) const override;
  std::string empty_workspace() const override;
  store::Fetched read_task_file(const engine::Tasks& tasks, const store::TaskRecord& record,
                                const std::string& path) const override;
  void write_task_file(const engine::Tasks& tasks, const store::TaskRecord& record,
                       const std::string& path, int bytes) const override;

 private:
  long try_open(int directory, const std::string& path, int flags, mode_t mode,
                uint64_t resolve) const override;

  template <typename Request>
  typename Request::Reply ask(const Request& request) const;
  Message next_message() const;

  Channel& monitor_;
  const protocol::Job& job_;
};

}  // namespace stockade::service
