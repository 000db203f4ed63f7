#include "store/layers/scan.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/file_use.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

using Position = Manifest::Position;

// A file's times come from a clock that moves in steps: a few milliseconds, or on some file systems
// two seconds.
int64_t clock_step_of(const struct stat& status) {
  return status.st_ctim.tv_nsec == 0 ? 2 * kNanosecondsPerSecond : kNanosecondsPerSecond / 50;
}

struct Found {
  struct stat status{};
  bool is_mount = false;
};

// Returns nothing if the entry has gone, or the directory may not be searched.
std::optional<Found> look_at(int directory, const std::string& name) {
  struct statx seen;
  const int result = statx(directory, name.c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                           STATX_BASIC_STATS, &seen);
  if (result < 0 && (errno == ENOENT || errno == EACCES || errno == ENOTCONN)) return std::nullopt;
  check(result, "look at {}", name);
  Found found{.is_mount = (seen.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
  struct stat& status = found.status;
  status.st_ino = seen.stx_ino;
  status.st_mode = seen.stx_mode;
  status.st_nlink = seen.stx_nlink;
  status.st_uid = seen.stx_uid;
  status.st_gid = seen.stx_gid;
  status.st_rdev = makedev(seen.stx_rdev_major, seen.stx_rdev_minor);
  status.st_size = static_cast<off_t>(seen.stx_size);
  status.st_blocks = static_cast<blkcnt_t>(seen.stx_blocks);
  status.st_mtim = {seen.stx_mtime.tv_sec, seen.stx_mtime.tv_nsec};
  status.st_ctim = {seen.stx_ctime.tv_sec, seen.stx_ctime.tv_nsec};
  return found;
}

class Scanner {
 public:
  Scanner(const Source& source, Marks marks, const Captured& before)
      : source_(source), marks_(marks), before_(before), old_(before.manifest) {}

  Scan run() {
    const AsCaller as_reader(source_.reader);
    const Fd top = open_at(source_.directory, ".", O_RDONLY | O_DIRECTORY);
    const struct stat status = status_of(top.get());
    new_.reserve(old_.bytes().size() + 4096);
    Place place{.base_path = source_.is_upper ? std::optional<std::string>("") : std::nullopt,
                .old = old_.empty() ? std::nullopt : std::optional(Manifest::kTop),
                .old_path = ""};
    const bool is_same = place.old && old_.at(Manifest::kTop).has_status(status);
    add("", status, is_same ? 0 : Manifest::kChanged, place.base_path);
    if (!source_.hidden.contains("") || place.old) scan_contents(top.get(), place);
    new_.close(Manifest::kTop);
    if (has_changes_) add_up(Manifest::kTop);
    return std::move(scan_);
  }

 private:
  // A directory of the source, and its counterpart in the captured layers.
  struct Place {
    std::string path;
    int depth = 0;
    struct stat status{};                  // Set only if the directory is closed to its owner.
    bool is_recent = false;                // The host may have moved it here a moment ago.
    std::optional<std::string> base_path;  // As in Node, for an upper layer.
    std::optional<Position> old;           // Its entry in the old manifest, if it has one.
    std::optional<std::string> old_path;   // Nothing if the captured layers add nothing to it.
  };

  Position add(std::string_view name, const struct stat& status, uint16_t flags,
               const std::optional<std::string>& base_path = std::nullopt) {
    if (++count_ > kMostCapturedEntries)
      throw Error(ErrorKind::kTooLarge,
                  format("it holds more than {} files and directories", kMostCapturedEntries),
                  "--hide the folders that the task does not need, or grant them with --read");
    if ((flags & Manifest::kChanged) != 0) has_changes_ = true;
    return new_.add(name, status, flags, base_path);
  }

  void add_removal(Position old) {
    const Manifest::Entry& entry = old_.at(old);
    if (!entry.has(Manifest::kRemoved) && !S_ISCHR(entry.mode))
      add(old_.name(old), {}, Manifest::kRemoved | Manifest::kChanged);
  }

  // `directory` is -1 if it is to be copied without contents.
  void scan_contents(int directory, const Place& place) {
    check_depth(place.depth, place.path);
    std::vector<std::string> names;
    if (directory >= 0 && !source_.hidden.contains(place.path)) {
      const AsOwner as_owner(place.status, source_.reader);
      names = list_directory(directory);
    }
    std::ranges::sort(names, Manifest::comes_before);
    Position next = place.old ? old_.first_child(*place.old) : 0;
    const Position end = place.old ? old_.end(*place.old) : 0;
    for (const std::string& name : names) {
      for (; next < end && Manifest::comes_before(old_.name(next), name); next = old_.end(next))
        add_removal(next);
      std::optional<Position> old;
      if (next < end && old_.name(next) == name) {
        if (!old_.at(next).has(Manifest::kRemoved)) old = next;
        next = old_.end(next);
      }
      if (!scan_entry(directory, name, old, place) && old) add_removal(*old);
    }
    for (; next < end; next = old_.end(next)) add_removal(next);
  }

  // Returns false if the entry is to be left out.
  bool scan_entry(int directory, const std::string& name, std::optional<Position> old,
                  const Place& parent) {
    const std::string path = join_path(parent.path, name);
    const auto hiding = source_.hidden.find(path);
    const bool is_hidden = hiding != source_.hidden.end() && hiding->second == Hide::kWhole;
    if (old && retain(*old, path)) return true;
    if (is_hidden && !source_.substitutes.contains(path)) return false;
    const std::optional<Found> found = [&] {
      const AsOwner as_owner(parent.status, source_.reader);
      return look_at(directory, name);
    }();
    if (!found) return false;
    const struct stat& status = found->status;
    const bool is_same = old && old_.at(*old).has_status(status);
    if (is_hidden) {
      if (!S_ISREG(status.st_mode)) return false;
      const bool is_stored = is_same && has_text(*old, path);
      add(name, status, Manifest::kSubstitute | (is_stored ? 0 : Manifest::kChanged));
      return true;
    }
    const bool is_recent =
        parent.is_recent ||
        nanoseconds_of(status.st_ctim) + clock_step_of(status) > source_.hidden_at;
    if (source_.hides && (!is_same || is_recent) && source_.hides(path, is_recent)) return false;
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
      if (!source_.is_upper || !parent.old_path) return false;
      // The kernel links whiteouts to one inode, so their times mean nothing.
      add(name, status, old && S_ISCHR(old_.at(*old).mode) ? 0 : Manifest::kChanged);
      return true;
    }
    const bool is_covered = found->is_mount || source_.covered.contains(path);
    if (S_ISDIR(status.st_mode)) {
      scan_directory(is_covered ? -1 : directory, name, status, old,
                     {.path = path, .depth = parent.depth + 1, .is_recent = is_recent}, parent);
      return true;
    }
    uint16_t flags = is_covered ? Manifest::kPlaceholder : 0;
    if (old) flags |= Manifest::kReplaces;
    if (is_same && old_.at(*old).has(Manifest::kPlaceholder) &&
        !is_closed_to_owner(status, source_.reader.uid) &&
        faccessat(directory, name.c_str(), R_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0)
      flags |= Manifest::kPlaceholder;
    if (status.st_nlink > 1) flags |= Manifest::kLinked;
    if (!old || !is_unchanged(*old, status, is_covered) ||
        !is_copy_current(directory, name, status, old_.at(*old), parent, flags)) {
      flags |= Manifest::kChanged;
      if (status.st_nlink > 1) changed_inodes_.insert(status.st_ino);
    }
    add(name, status, flags);
    return true;
  }

  bool retain(Position old, const std::string& path) {
    constexpr uint64_t kWorthRetaining = 1 << 20;
    if (!source_.retains_left_out) return false;
    const auto hiding = source_.hidden.find(path);
    const bool is_hidden = hiding != source_.hidden.end();
    if ((!is_hidden && !source_.covered.contains(path)) || source_.substitutes.contains(path) ||
        old_.disk_bytes(old) < kWorthRetaining)
      return false;
    const bool is_whole =
        (is_hidden && hiding->second == Hide::kWhole) || !S_ISDIR(old_.at(old).mode);
    scan_.retained[path] = is_whole ? Hide::kWhole : Hide::kContents;
    new_.add_unchanged(old_, old, before_.is_doubtful ? Manifest::kRacy : 0);
    return true;
  }

  // The times of what a mount will cover are never seen, and a write grant's change with each task.
  bool is_unchanged(Position old, const struct stat& status, bool is_covered) const {
    const Manifest::Entry& entry = old_.at(old);
    if (!is_covered) return entry.has_status(status);
    return entry.mode == status.st_mode && entry.uid == status.st_uid && entry.gid == status.st_gid;
  }

  bool has_text(Position old, const std::string& path) const {
    const std::optional<Node> copy =
        old_.at(old).has(Manifest::kSubstitute) ? before_.view.find(path) : std::nullopt;
    return copy && copy->is_file() &&
           read_all(before_.view.open_file(*copy).get()) == source_.substitutes.at(path);
  }

  // Decides about a file whose status is as the old manifest has it. May add kRacy to `flags`.
  bool is_copy_current(int directory, const std::string& name, const struct stat& status,
                       const Manifest::Entry& old, const Place& parent, uint16_t& flags) try {
    constexpr uint16_t kKinds = Manifest::kPlaceholder | Manifest::kSubstitute;
    if ((old.flags & kKinds) != (flags & kKinds)) return false;
    if (!old.has(Manifest::kRacy) && !before_.is_doubtful) return true;
    const std::optional<Node> copy = before_.view.find(join_path(parent.old_path.value(), name));
    if (!copy || (copy->status.st_mode & S_IFMT) != (status.st_mode & S_IFMT)) return false;
    if (old.has(Manifest::kPlaceholder) ||
        (!old.has(Manifest::kRacy) && !before_.is_doubtful(copy->parts.front().layer)))
      return true;
    scan_.is_worth_saving = true;
    if (is_racy(status)) flags |= Manifest::kRacy;
    if (!copy->is_file())
      return !copy->is_link() || View::link_target(*copy) == read_link(directory, name);
    const Fd file = open_at(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (may_be_mapped(source_, file.get(), status)) flags |= Manifest::kRacy;
    return have_same_bytes(file.get(), EntryCopier::open_source(*copy).get());
  } catch (const Error& error) {
    if (error.code() == EIO) throw;
    return false;  // The file has gone or changed, which copying it again will find.
  }

  void scan_directory(int holder, const std::string& name, const struct stat& status,
                      std::optional<Position> old, Place place, const Place& parent) {
    const Fd directory =
        holder < 0 ? Fd() : open_in_source(source_, holder, name, O_RDONLY | O_DIRECTORY);
    const bool is_absent = errno == EACCES || errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (holder >= 0 && (source_.is_upper || !is_absent))
      check(directory.get(), "open {}", place.path);
    if (directory && is_closed_to_owner(status, source_.reader.uid))
      place.status = status_of(directory.get());  // The name may lead to another one by now.
    if (source_.is_upper) place.base_path = base_path_of(directory.get(), name, parent);

    uint16_t flags = directory ? 0 : Manifest::kPlaceholder;
    std::optional<std::string> redirect;
    const bool is_in_place =
        old ? S_ISDIR(old_.at(*old).mode) && old_.base_path(*old) == place.base_path
            : place.base_path && parent.base_path && parent.old_path &&
                  *place.base_path == join_path(*parent.base_path, name);
    if (is_in_place) {
      place.old = old;
      place.old_path = join_path(parent.old_path.value(), name);
    } else if (place.base_path && locate(*place.base_path, place)) {
      redirect = place.old_path;
    } else if (source_.is_upper && parent.old_path) {
      flags |= Manifest::kOpaque;
    }
    if (!is_in_place || !old || !is_unchanged(*old, status, holder < 0) ||
        old_.at(*old).has(Manifest::kPlaceholder) == static_cast<bool>(directory))
      flags |= Manifest::kChanged;
    const Position position = add(name, status, flags, place.base_path);
    if (redirect) scan_.redirects[position] = *redirect;
    scan_contents(directory.get(), place);
    new_.close(position);
  }

  std::optional<std::string> base_path_of(int directory, const std::string& name,
                                          const Place& parent) const {
    const FileAccess& access = FileAccess::direct();
    if (access.read_xattr(directory, mark_name(marks_, "opaque")) == "y") return std::nullopt;
    const std::string redirect =
        marks_ == Marks::kTrusted
            ? access.read_xattr(directory, mark_name(marks_, "redirect")).value_or(name)
            : name;
    if (redirect.starts_with('/')) return redirect.substr(1);
    return parent.base_path ? std::optional(join_path(*parent.base_path, redirect)) : std::nullopt;
  }

  // Finds where the captured layers show the base's directory at `base_path`, and sets `old` and
  // `old_path` of `place`. Returns false if they cover it.
  bool locate(const std::string& base_path, Place& place) {
    if (by_base_path_.empty()) {
      by_base_path_[""] = {old_.empty() ? std::nullopt : std::optional(Manifest::kTop), ""};
      if (!old_.empty()) index_directories(Manifest::kTop, "");
    }
    std::string above = base_path;
    while (!by_base_path_.contains(above)) above = parent_path(above);
    const auto& [position, path] = by_base_path_.at(above);
    const std::string rest = path_within(base_path, above).value_or(base_path);
    if (!rest.empty() && position && old_.find_child(*position, rest.substr(0, rest.find('/'))))
      return false;
    place.old = rest.empty() ? position : std::nullopt;
    place.old_path = join_path(path, rest);
    return true;
  }

  void index_directories(Position directory, const std::string& path) {
    for (Position child = old_.first_child(directory); child < old_.end(directory);
         child = old_.end(child)) {
      if (!S_ISDIR(old_.at(child).mode)) continue;
      const std::string inner = join_path(path, old_.name(child));
      if (const std::optional<std::string> base_path = old_.base_path(child))
        by_base_path_[*base_path] = {child, inner};
      index_directories(child, inner);
    }
  }

  // Marks the directories above each change, and every name of a changed file, since a hard link
  // cannot join two layers. Returns whether the entry is to be written.
  bool add_up(Position position) {
    Manifest::Entry& entry = new_.at(position);
    if (entry.has(Manifest::kLinked) && changed_inodes_.contains(entry.inode))
      entry.flags |= Manifest::kChanged;
    for (Position child = new_.first_child(position); child < new_.end(position);
         child = new_.end(child)) {
      if (add_up(child)) entry.flags |= Manifest::kChanged;
    }
    if (!entry.has(Manifest::kChanged)) return false;
    ++scan_.entries;
    const bool is_counted = entry.has(Manifest::kLinked) && !counted_.insert(entry.inode).second;
    if (!entry.has(Manifest::kPlaceholder) && !is_counted) scan_.bytes += entry.blocks * S_BLKSIZE;
    return true;
  }

  const Source& source_;
  Marks marks_;
  const Captured& before_;
  const Manifest& old_;
  Scan scan_;
  Manifest& new_ = scan_.manifest;
  uint64_t count_ = 0;
  bool has_changes_ = false;
  std::set<uint64_t> changed_inodes_;
  std::set<uint64_t> counted_;
  // The old manifest's directories and their paths, by the base's directory that each shows.
  std::map<std::string, std::pair<std::optional<Position>, std::string>> by_base_path_;
};

}  // namespace

Scan scan_source(const Source& source, Marks marks, const Captured& before) {
  return Scanner(source, marks, before).run();
}

Fd open_in_source(const Source& source, int directory, const std::string& name, int flags) {
  if (Fd file(openat(directory, name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC));
      file || errno != EACCES)
    return file;
  Fd entry = [&] {
    const AsOwner as_owner(status_of(directory), source.reader);
    return Fd(openat(directory, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }();
  if (!entry || (flags & O_PATH) != 0) return entry;
  const AsOwner as_owner(status_of(entry.get()), source.reader);
  return Fd(open(proc_path(entry.get()).c_str(), flags | O_CLOEXEC));
}

bool is_racy(const struct stat& status) {
  return nanoseconds_of(status.st_ctim) + clock_step_of(status) > now_nanoseconds();
}

// The kernel refuses a read lease on a file that is open or mapped for writing. If somebody opens
// the file during the lease, it sends SIGURG here in place of SIGIO, which would be fatal.
//
// A host's file is asked only if it changed lately. Within half a minute the kernel writes a page
// out, and the next write to that page sets the file's times.
bool may_be_mapped(const Source& source, int file, const struct stat& status) {
  constexpr int64_t kWrittenOutWithin = 120 * kNanosecondsPerSecond;
  if (status.st_size == 0 ||
      (!source.is_upper && nanoseconds_of(status.st_ctim) + kWrittenOutWithin < now_nanoseconds()))
    return false;
  return writers_of(file) != Writers::kNone;
}

}  // namespace stockade::store
