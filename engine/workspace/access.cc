#include "engine/workspace/access.h"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/text.h"
#include "protocol/message.h"

namespace stockade::engine {
namespace {

constexpr const char* kAccessAcl = "system.posix_acl_access";
constexpr const char* kDefaultAcl = "system.posix_acl_default";

// The requests to the copier's child process, and their replies.
struct ReadAccess {
  static constexpr std::string_view kType = "read_access";
  protocol::AttachedFd model;
};
struct AccessRead {
  static constexpr std::string_view kType = "access_read";
  std::string access;
};
struct WriteAccess {
  static constexpr std::string_view kType = "write_access";
  std::string access;
  protocol::AttachedFd target;
  mode_t mode;
};
struct AccessWritten {
  static constexpr std::string_view kType = "access_written";
};

std::optional<std::string> attribute_of(const std::string& path, const char* name) {
  static std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), name, value.data(), value.size());
  if (size < 0 && (errno == ENODATA || errno == EOPNOTSUPP)) return std::nullopt;
  return value.substr(0, check(size, "read its {}", name));
}

void set_attribute(const std::string& target, const char* name, const Value& wanted) {
  const auto value = wanted.is_null() ? std::nullopt : std::optional(wanted.text());
  if (value == attribute_of(target, name)) return;
  check(value ? setxattr(target.c_str(), name, value->data(), value->size(), 0)
              : removexattr(target.c_str(), name),
        "keep its {}", name);
}

// File capabilities are left out, as setuid bits are.
Value attributes_of(const std::string& model) {
  Value kept = Object{};
  const auto keep = [&](const std::string& name) {
    kept.add(name, attribute_of(model, name.c_str()));
  };
  static std::string names(XATTR_LIST_MAX, '\0');
  const ssize_t size = std::max<ssize_t>(0, listxattr(model.c_str(), names.data(), names.size()));
  for (const std::string_view name : split(std::string_view(names).substr(0, size), '\0')) {
    const bool is_user_attribute = name.starts_with("user.") &&
                                   !name.starts_with("user.overlay.") &&
                                   faccessat(AT_FDCWD, model.c_str(), R_OK, AT_EACCESS) == 0;
    if (is_user_attribute || is_among(name, "security.selinux system.nfs4_acl"))
      keep(std::string(name));
  }
  keep(kAccessAcl);
  keep(kDefaultAcl);
  return kept;
}

// Rights by tag and id. The kernel requires an ACL's entries in that order.
using Acl = std::map<std::pair<uint16_t, uint32_t>, mode_t>;
constexpr auto kNoId = static_cast<uint32_t>(ACL_UNDEFINED_ID);

bool is_masked(uint16_t tag) {
  return tag == ACL_USER || tag == ACL_GROUP_OBJ || tag == ACL_GROUP;
}

// Returns the file's ACL with the mask applied to each entry, and without the mask's own entry.
Acl effective_acl(const std::string& path, mode_t mode) {
  Acl acl = {{{ACL_USER_OBJ, kNoId}, mode >> 6 & 7},
             {{ACL_GROUP_OBJ, kNoId}, mode >> 3 & 7},
             {{ACL_OTHER, kNoId}, mode & 7}};
  const std::string bytes = attribute_of(path, kAccessAcl).value_or("");
  posix_acl_xattr_entry entry{};
  for (size_t at = sizeof(posix_acl_xattr_header); at < bytes.size(); at += sizeof entry) {
    std::memcpy(&entry, bytes.data() + at, sizeof entry);
    if (is_masked(entry.e_tag)) acl[{entry.e_tag, entry.e_id}] = entry.e_perm & (mode >> 3 & 7);
  }
  return acl;
}

// Adds ACL entries for the owner and the group that the file had `before`, and could not be given.
void keep_rights_by_acl(const std::string& target, mode_t mode, const struct stat& before,
                        const struct stat& now) {
  Acl acl = effective_acl(target, mode);
  if (now.st_uid != before.st_uid) acl[{ACL_USER, before.st_uid}] = acl[{ACL_USER_OBJ, kNoId}];
  if (now.st_gid != before.st_gid) {
    acl[{ACL_GROUP, before.st_gid}] |= acl[{ACL_GROUP_OBJ, kNoId}];
    // The new group must gain nothing, not even for those of its members whom an entry denies.
    mode_t rights = acl[{ACL_OTHER, kNoId}];
    for (const auto& [key, granted] : acl) {
      if (key.first == ACL_GROUP) rights &= granted;
    }
    acl[{ACL_GROUP_OBJ, kNoId}] = rights;
  }
  mode_t mask = 0;
  for (const auto& [key, rights] : acl) {
    if (is_masked(key.first)) mask |= rights;
  }
  acl[{ACL_MASK, kNoId}] = mask;

  const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  for (const auto& [key, rights] : acl) {
    const posix_acl_xattr_entry entry{key.first, static_cast<uint16_t>(rights), key.second};
    bytes.append(reinterpret_cast<const char*>(&entry), sizeof entry);
  }
  if (setxattr(target.c_str(), kAccessAcl, bytes.data(), bytes.size(), 0) == 0) return;
  throw Error::from_errno(errno, "keep the rights of its owner and group by an ACL")
      .with_cure("name the other paths, and take this one with stockade cp");
}

std::string read_access(int model) {
  const struct stat status = status_of(model);
  return to_byte_json(Object{{"uid", status.st_uid},
                             {"gid", status.st_gid},
                             {"mode", status.st_mode},
                             {"attributes", attributes_of(proc_path(model))}});
}

void write_access(const Value& access, int target, mode_t mode) {
  struct stat before{};
  before.st_uid = access["uid"].as<uid_t>();
  before.st_gid = access["gid"].as<gid_t>();
  before.st_mode = access["mode"].as<mode_t>();
  const std::string path = proc_path(target);
  // Only root may give a file away, and only a member may give it to a group.
  if (chown(path.c_str(), before.st_uid, before.st_gid) < 0)
    std::ignore = chown(path.c_str(), -1, before.st_gid);
  for (const auto& [name, value] : access["attributes"].members())
    set_attribute(path, name.c_str(), value);
  const mode_t kept = S_ISDIR(before.st_mode) ? before.st_mode & (S_ISGID | S_ISVTX) : 0;
  check(chmod(path.c_str(), mode | kept), "set its mode");
  const struct stat now = status_of(target);
  if (now.st_uid != before.st_uid || now.st_gid != before.st_gid)
    keep_rights_by_acl(path, mode, before, now);
}

}  // namespace

AccessCopier::AccessCopier(const Caller& caller) {
  std::pair<Fd, Fd> ends = make_socket_pair();
  child_ = std::make_unique<Process>(Process::start([&] {
    // An interrupted apply still needs this process, to undo its work.
    mask_signals(SIG_BLOCK, {SIGINT, SIGTERM, SIGHUP, SIGQUIT});
    close_all_but({ends.second.get()});
    Channel parent(std::move(ends.second));
    const AsCaller as_caller(caller);
    while (std::optional<Message> message = parent.receive()) {
      try {
        protocol::dispatch(
            *message,
            [&](const ReadAccess& request) {
              protocol::send(parent, AccessRead{read_access(request.model.get())});
            },
            [&](const WriteAccess& request) {
              write_access(parse_byte_json(request.access), request.target.get(), request.mode);
              protocol::send(parent, AccessWritten{});
            });
      } catch (const Error& error) {
        parent.send_failure(error);
      }
    }
    return 0;
  }));
  channel_ = std::make_unique<Channel>(std::move(ends.first));
}

std::string AccessCopier::read(int model) {
  protocol::send(*channel_, ReadAccess{model});
  return protocol::expect<AccessRead>(*channel_).access;
}

void AccessCopier::write(const std::string& access, int target, mode_t mode) {
  protocol::send(*channel_, WriteAccess{access, target, mode});
  protocol::expect<AccessWritten>(*channel_);
}

}  // namespace stockade::engine
