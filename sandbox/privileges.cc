#include "sandbox/privileges.h"

#include <grp.h>
#include <linux/keyctl.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

namespace stockade::sandbox {
namespace {

std::vector<cap_value_t> capabilities_of_root(const Plan& plan) {
  std::vector<cap_value_t> kept = {CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,
                                   CAP_SETUID, CAP_SETGID,       CAP_KILL};
  // Root needs this to map itself into a new user namespace.
  if (plan.nested || (plan.has_dockers_root && !plan.writes_to_host)) kept.push_back(CAP_SETFCAP);
  if (plan.has_dockers_root)
    kept.insert(kept.end(),
                {CAP_FSETID, CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_SYS_CHROOT, CAP_AUDIT_WRITE});
  if (plan.container) {
    for (const int dropped : plan.container->dropped_capabilities) std::erase(kept, dropped);
  }
  return kept;
}

std::vector<cap_value_t> capabilities_of_user(const Plan& plan) {
  return plan.identity.is_root() ? capabilities_of_root(plan) : std::vector<cap_value_t>();
}

using Capabilities = std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)>;

Capabilities own(cap_t capabilities) {
  if (!capabilities) throw Error::from_errno(errno, "get a set of capabilities");
  return {capabilities, cap_free};
}

void confirm(bool holds, std::string_view what) {
  if (!holds) throw Error(format("the kernel did not confirm {}", what));
}

void limit_bounding_set(std::span<const cap_value_t> kept) {
  // The kernel says where its capabilities end; libcap may know of fewer.
  for (cap_value_t capability = 0;; ++capability) {
    if (std::ranges::count(kept, capability) > 0) continue;
    const int result = cap_drop_bound(capability);
    if (result < 0 && errno == EINVAL && capability > CAP_AUDIT_READ) return;
    check(result, "drop capability {}", capability);
    confirm(cap_get_bound(capability) == 0, "that a capability left the bounding set");
  }
}

void limit_capabilities(std::span<const cap_value_t> kept) {
  const Capabilities wanted = own(cap_init());
  for (const cap_value_t capability : kept) {
    for (const cap_flag_t set : {CAP_PERMITTED, CAP_EFFECTIVE}) {
      check(cap_set_flag(wanted.get(), set, 1, &capability, CAP_SET), "choose capabilities");
    }
  }
  // An empty inheritable set empties the ambient set too.
  check(cap_set_proc(wanted.get()), "drop capabilities");
  confirm(cap_compare(own(cap_get_proc()).get(), wanted.get()) == 0, "the drop of capabilities");
}

void confirm_ids(Owner wanted) {
  std::array<uid_t, 3> uids{};
  std::array<gid_t, 3> gids{};
  check(getresuid(&uids[0], &uids[1], &uids[2]), "read user ids");
  check(getresgid(&gids[0], &gids[1], &gids[2]), "read group ids");
  confirm(std::ranges::count(uids, wanted.uid) == 3 && std::ranges::count(gids, wanted.gid) == 3,
          "the change of ids");
}

}  // namespace

void join_new_keyring() {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0) return;
  if (errno == ENOSYS) return;  // This kernel has no keyrings.
  const Error error = Error::from_errno(errno, "make a keyring");
  throw error.code() == EDQUOT ? error.with_cure("raise kernel.keys.maxkeys with sysctl") : error;
}

void become_task_user(const Identity& identity) {
  const auto [uid, gid] = identity.inside;
  // The kernel lets no ordinary user shed groups, lest one of them deny something.
  if (identity.first_leased_id) {
    check(setgroups(identity.groups.size(), identity.groups.data()), "set supplementary groups");
    confirm(std::cmp_equal(getgroups(0, nullptr), identity.groups.size()),
            "that the host's supplementary groups are gone");
  }
  check(setresgid(gid, gid, gid), "take group id {}", gid);
  check(setresuid(uid, uid, uid), "take user id {}", uid);
}

void drop_starters_privileges(const Plan& plan) {
  if (plan.sudo) limit_capabilities(capabilities_of_user(plan));
}

void drop_privileges(const Plan& plan) {
  std::vector<cap_value_t> kept = capabilities_of_user(plan);
  limit_bounding_set(plan.sudo ? capabilities_of_root(plan) : kept);
  if (plan.sudo) kept.insert(kept.end(), {CAP_SYS_ADMIN, CAP_KILL});
  limit_capabilities(kept);
  confirm_ids(plan.identity.inside);
  if (!plan.sudo) {
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    confirm(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1, "no_new_privs");
  }
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  confirm(prctl(PR_GET_DUMPABLE) == 0, "that init is undumpable");
}

}  // namespace stockade::sandbox
