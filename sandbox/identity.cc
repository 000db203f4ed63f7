#include "sandbox/identity.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/digest.h"
#include "base/os/process.h"
#include "base/os/unmapped_ids.h"
#include "base/os/user_namespace.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

constexpr uint32_t kSlots = 4000;
constexpr uint32_t kFirstGatewayId = kFirstLeasedId + kSlots * IdLease::kSize;
static_assert(kFirstGatewayId + kSlots <= kFirstUnmappedId && kUnmappedIdCount == IdLease::kSize);
constexpr const char* kLockDirectory = "/run/stockade";

// Returns an id's offset in the block. An id that is too large gets the usual first user's.
uint32_t offset_of(uint32_t id) {
  return id < IdLease::kSize ? id : 1000;
}

// A line of a uid_map or a gid_map.
struct IdRange {
  uint32_t from;
  uint32_t to;
  uint32_t count;
};
using IdMap = std::vector<IdRange>;

// Returns a map of `id` to the block's `offset`. The other ids map in order, into the block or into
// the range of unmapped ids. The id that `id` displaced takes the place that `id` left.
IdMap id_map(uint32_t id, uint32_t offset, uint32_t first, OtherOwners others,
             uint32_t counted_from = 0) {
  IdMap map = {{counted_from + id, first + offset, 1}};
  if (others == OtherOwners::kUnmapped) first = kFirstUnmappedId;
  const auto add = [&](uint32_t from, uint32_t to, uint32_t count) {
    map.push_back({counted_from + from, first + to, count});
  };
  const bool displaces = id < IdLease::kSize && id != offset;
  if (displaces) add(offset, id, 1);
  const uint32_t low = displaces ? std::min(id, offset) : offset;
  const uint32_t high = displaces ? std::max(id, offset) : offset;
  add(0, 0, low);
  if (displaces) add(low + 1, low + 1, high - low - 1);
  add(high + 1, high + 1, IdLease::kSize - high - 1);
  return map;
}

void remap(IdMap& map, uint32_t from, uint32_t to) {
  const auto holder =
      std::ranges::find_if(map, [&](const IdRange& one) { return from - one.from < one.count; });
  if (holder != map.end()) {
    const uint32_t before = from - holder->from;
    const uint32_t after = std::exchange(holder->count, before) - before - 1;
    map.push_back({from + 1, holder->to + before + 1, after});
  }
  map.push_back({from, to, 1});
}

std::string to_text(const IdMap& map) {
  std::string text;
  for (const auto& [from, to, count] : map)
    text += count > 0 ? format("{} {} {}\n", from, to, count) : "";
  return text;
}

void write_id_maps(pid_t pid, const IdMap& users, const IdMap& groups) {
  write_setting(AT_FDCWD, format("/proc/{}/uid_map", pid), to_text(users));
  write_setting(AT_FDCWD, format("/proc/{}/gid_map", pid), to_text(groups));
}

// Unmapped ids, and root's for the directories above a layer, stay as they are.
IdMap id_map_between_runs(uint32_t from, uint32_t to) {
  const uint32_t from_offset = from % IdLease::kSize;
  const uint32_t to_offset = to % IdLease::kSize;
  IdMap map =
      id_map(from_offset, to_offset, to - to_offset, OtherOwners::kInBlock, from - from_offset);
  map.insert(map.end(), {{0, 0, 1}, {kFirstUnmappedId, kFirstUnmappedId, kUnmappedIdCount}});
  return map;
}

// Returns a new user namespace, whose maps `write_maps` has written for the process in it.
Fd make_user_namespace(const std::function<void(pid_t)>& write_maps) {
  // The child exits at once; its namespace can be reached until it is reaped. Sharing memory and
  // descriptors with it saves copying them.
  alignas(16) std::array<char, 4096> stack;
  int pidfd = -1;
  const pid_t pid =
      clone([](void*) { return 0; }, stack.data() + stack.size(),
            CLONE_NEWUSER | CLONE_VM | CLONE_FILES | CLONE_PIDFD | SIGCHLD, nullptr, &pidfd);
  const Process holder(check(pid, "make a user namespace for a mount"), Fd(pidfd));
  write_maps(pid);
  return open_at(AT_FDCWD, format("/proc/{}/ns/user", pid), O_RDONLY);
}

bool setting_is(const char* path, std::string_view value) {
  const Fd file(open(path, O_RDONLY | O_CLOEXEC));
  return file && trim(read_all(file.get())) == value;
}

}  // namespace

bool IdLease::is_possible() {
  if (geteuid() != 0) return false;
  const std::string map = read_file(AT_FDCWD, "/proc/self/uid_map");
  return std::ranges::any_of(split(map, '\n'), [](std::string_view line) {
    const auto fields = split(line, ' ');
    const auto start = parse_number<uint64_t>(fields.at(0)).value();
    const auto count = parse_number<uint64_t>(fields.at(2)).value();
    return start <= kFirstLeasedId && start + count >= kFirstUnmappedId + kUnmappedIdCount;
  });
}

IdLease IdLease::take(std::optional<uint32_t> preferred) {
  make_directories(kLockDirectory, S_IRWXU);
  Fd file = open_at(AT_FDCWD, join_path(kLockDirectory, "ids"), O_RDWR | O_CREAT | O_NOFOLLOW,
                    S_IRUSR | S_IWUSR);
  // From a random slot, so that a block is not reused while its last processes are dying.
  uint32_t start = 0;
  std::memcpy(&start, random_bytes(sizeof start).data(), sizeof start);
  if (preferred) start = (*preferred - kFirstLeasedId) / kSize;
  for (uint32_t tried = 0; tried < kSlots; ++tried) {
    const uint32_t slot = (start % kSlots + tried) % kSlots;
    const struct flock byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
    if (fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return {std::move(file), slot};
    if (errno != EAGAIN) throw Error::from_errno(errno, "lease user ids");
  }
  throw Error(format("{} tasks are running, and there are no more user ids to lease", kSlots),
              "wait for one to end");
}

uint32_t IdLease::first() const {
  return kFirstLeasedId + slot_ * kSize;
}

uint32_t IdLease::gateway_id() const {
  return kFirstGatewayId + slot_;
}

// A map must fit in a page, and each group adds two lines to it.
void Identity::add_host_groups(const std::vector<gid_t>& all, gid_t primary, bool keeps_numbers) {
  constexpr size_t kMostGroups = 64;
  constexpr gid_t kNoGroup = 65534;
  gid_t spare = kNoGroup;
  const auto is_free = [&](gid_t id) {
    return id != 0 && id < kNoGroup && id != offset_of(primary == 0 ? 1000 : primary);
  };
  for (const gid_t group : all) {
    if (group == primary || host_groups.contains(group) || host_groups.size() == kMostGroups)
      continue;
    const bool is_kept = keeps_numbers && is_free(group);
    if (!is_kept) {
      for (--spare; !is_free(spare) || std::ranges::count(all, spare) > 0;) --spare;
    }
    groups.push_back(host_groups[group] = is_kept ? group : spare);
  }
}

Owner Identity::on_host() const {
  if (!first_leased_id) return {geteuid(), getegid()};
  return {*first_leased_id + offset_of(inside.uid), *first_leased_id + offset_of(inside.gid)};
}

void map_task_ids(pid_t pid, const Identity& identity) {
  if (!identity.first_leased_id)
    return map_one_id(format("/proc/{}", pid), identity.inside, identity.on_host());
  const auto map_of = [&](uint32_t id) {
    return id_map(id, offset_of(id), *identity.first_leased_id, OtherOwners::kInBlock);
  };
  write_id_maps(pid, map_of(identity.inside.uid), map_of(identity.inside.gid));
}

Fd make_mount_mapping(Owner owner, const Identity& identity, OtherOwners others) {
  // An owner beyond the block leaves the id at the task's offset without a place. If that id is
  // root's, root could not search its own directories on the mount.
  const auto map_of = [&](uint32_t id, uint32_t inside) {
    const uint32_t offset = offset_of(inside);
    IdMap map = id_map(id, offset, identity.first_leased_id.value(), others);
    if (id >= IdLease::kSize) map.push_back({offset, kFirstUnmappedId + offset, 1});
    return map;
  };
  IdMap groups = map_of(owner.gid, identity.inside.gid);
  for (const auto& [on_host, inside] : identity.host_groups) {
    if (others == OtherOwners::kUnmapped)
      remap(groups, on_host, identity.first_leased_id.value() + inside);
  }
  return make_user_namespace(
      [&](pid_t pid) { write_id_maps(pid, map_of(owner.uid, identity.inside.uid), groups); });
}

Fd make_run_mapping(Owner from, Owner to) {
  return make_user_namespace([&](pid_t pid) {
    write_id_maps(pid, id_map_between_runs(from.uid, to.uid),
                  id_map_between_runs(from.gid, to.gid));
  });
}

void enter_own_user_namespace() {
  const Owner self{geteuid(), getegid()};
  if (status_of(open_at(AT_FDCWD, "/proc", O_PATH).get()).st_uid == self.uid &&
      !setting_is("/proc/sys/kernel/overflowuid", std::to_string(self.uid))) {
    throw Error("this process is the host's root, in a user namespace with too few ids for a task",
                "run Stockade outside that namespace, or as an ordinary user");
  }
  try {
    unshare_user_namespace();
  } catch (const Error& error) {
    throw explain_namespace_failure(error);
  }
}

Error explain_namespace_failure(const Error& error) {
  if (error.code() == ENOSPC) {
    return Error("cannot make the task's namespaces: the host's limit on them is 0, or used up",
                 "raise user.max_user_namespaces, and the other user.max_*_namespaces, with sysctl",
                 ENOSPC);
  }
  if (error.code() != EPERM && error.code() != EACCES && error.code() != ENOSYS) return error;
  if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return error.with_cure(format(
        "AppArmor restricts user namespaces: {}; or give stockade-supervisor a profile that "
        "allows \"userns\", or set kernel.apparmor_restrict_unprivileged_userns=0 with sysctl",
        kSetupCure));
  }
  if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
    return error.with_cure(
        format("{}; or set kernel.unprivileged_userns_clone=1 with sysctl", kSetupCure));
  }
  return error.with_cure(
      "a chroot, or a container's seccomp or AppArmor profile, forbids namespaces: run outside "
      "it, or make the container privileged");
}

}  // namespace stockade::sandbox
