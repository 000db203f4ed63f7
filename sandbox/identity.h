#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/tree.h"

namespace stockade::sandbox {

// A block of host ids that no other live task has. A lock on a host-wide file holds it.
class IdLease {
 public:
  static constexpr uint32_t kSize = 65536;

  // Whether this process is root, with the ids that leases are drawn from.
  static bool is_possible();
  // Takes the block that holds `preferred` if that is free, and otherwise any.
  static IdLease take(std::optional<uint32_t> preferred = std::nullopt);

  uint32_t first() const;
  uint32_t gateway_id() const;  // The gateway's uid and gid, which is in no task's block.

 private:
  IdLease(Fd lock, uint32_t slot) : lock_(std::move(lock)), slot_(slot) {}

  Fd lock_;
  uint32_t slot_;
};

// The user and groups of a task, inside its user namespace and on the host.
struct Identity {
  Owner inside;
  // Without a lease, the task's only host id is the caller's.
  std::optional<uint32_t> first_leased_id;
  std::vector<gid_t> groups;           // Supplementary, inside. They need a lease.
  std::map<gid_t, gid_t> host_groups;  // Those of them that stand for a host's group in grants.

  // Adds the host's groups. With `keeps_numbers`, each has its own where the block has room for it.
  void add_host_groups(const std::vector<gid_t>& all, gid_t primary, bool keeps_numbers);
  bool is_root() const { return inside.uid == 0; }
  Owner on_host() const;
};

// Writes the id maps of the task's user namespace, in which `pid` is.
void map_task_ids(pid_t pid, const Identity& identity);

// What an idmapped mount makes of files that belong to somebody other than its `owner`: files of
// other users in the task's block, or files with unmapped ids, which no user of the task can take.
enum class OtherOwners : uint8_t { kInBlock, kUnmapped };

// A user namespace for an idmapped mount, on which the files of `owner` are the task's.
Fd make_mount_mapping(Owner owner, const Identity& identity, OtherOwners others);

// A user namespace for an idmapped mount of files that an earlier run wrote. `from` and `to` are
// host ids of the two runs' users. The other ids of the earlier block map to this run's block.
Fd make_run_mapping(Owner from, Owner to);

// Gives an ordinary user's process the right to mount, in a user namespace where its ids are
// unchanged. Refuses to lend the host's uid 0 to a task.
void enter_own_user_namespace();

// Returns `error`, which came from making a namespace, with a cure that names the host setting that
// is likely to blame.
Error explain_namespace_failure(const Error& error);

}  // namespace stockade::sandbox
