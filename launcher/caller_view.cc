#include "launcher/caller_view.h"

#include <algorithm>
#include <array>
#include <climits>

#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"
#include "store/apply_files.h"
#include "store/files/root.h"
#include "store/layers/image_layers.h"
#include "store/queue_store.h"

namespace stockade::launcher {
namespace {

// What the entries of an area are named after, which decides who may see them.
enum class Names : uint8_t { kShared, kCallers, kTasks, kApplies, kLayers };

struct Area {
  std::string_view path;
  Names names;
};

// Nothing else is in view: not the signing key, the tokens, the volumes or the queue's salt.
constexpr auto kAreas = std::to_array<Area>({
    {"tasks", Names::kTasks},
    {"live", Names::kTasks},
    {"applying", Names::kTasks},
    {"applies", Names::kApplies},
    {"service/queue", Names::kTasks},
    {"service/unstarted", Names::kTasks},
    {"service/tickets", Names::kCallers},
    {"layers", Names::kLayers},
    {"drafts", Names::kShared},
    {"revisions", Names::kShared},
    {"approvals", Names::kShared},
    {"images/names", Names::kShared},
    {"images/configs", Names::kShared},
    {"images/folders", Names::kShared},
});
constexpr std::string_view kReplaceable =
    "tasks/*/applied tasks/*/baseline tasks/*/files/baseline applying/* service/unstarted/* "
    "applies/*.json applies/*.task applies/*.bytes applies/*.kept "
    "drafts/* revisions/* approvals/*";
constexpr std::string_view kRemovable =
    "applying/* applies/* tasks/*/applied service/unstarted/* service/queue/* approvals/*";

// For a whole store. Its directories are made when they are first asked for.
constexpr std::string_view kUsersDirectories =
    "tasks live applying applies index layers volumes images images/names images/configs";
constexpr std::string_view kUsersReplaceable =
    "tasks/*/applied tasks/*/baseline tasks/*/files/baseline tasks/*/watcher applying/* "
    "applies/*.json applies/*.task applies/*.bytes applies/*.kept "
    "images/names/* layers/*/size";
constexpr std::string_view kUsersRemovable =
    "applying/* applies/* tasks/*/applied volumes/* images/names/* images/configs/*";

// Such a place has copies of other users' files without the owners that mark them as withheld: a
// disk's image, and an overlay's work directory.
bool is_raw(const std::string& place) {
  const std::vector<std::string_view> names = split(place, '/');
  if (names.size() < 3 || names[0] != "tasks") return false;
  return names[2].starts_with("disk") || names[2] == "check" ||
         (names.size() > 3 && names[3].starts_with(store::kTransientPrefix));
}

bool is_plain(const std::string& path) {
  return "/" + path == normal_path("/" + path);
}

uint64_t mount_of(int fd) {
  struct statx status{};
  check(statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status), "find a file's mount");
  return status.stx_mnt_id;
}

// Returns the file's path from the root of its mount. Returns nothing if the path is longer than
// the kernel will tell, which happens only deep in a layer.
std::optional<std::string> path_on_mount(int fd) try {
  const std::string path = read_link(AT_FDCWD, proc_path(fd));
  return path.substr(1, status_of(fd).st_nlink == 0 ? path.rfind(" (deleted)") - 1 : path.size());
} catch (const Error& error) {
  if (error.code() != ENAMETOOLONG) throw;
  return std::nullopt;
}

bool is_by_a_caller(const Value& approval) {
  return approval["bounded"].is<bool>() && approval["bounded"].flag();
}

// The digest must match the file's name, since root builds paths from it. And the latest approval
// of a harness's name is the one that runs, so a caller must not outdate the operator's.
bool caller_may_write(const Value& approval, int approvals, const std::string& file) {
  const std::string& digest = approval["digest"].text();
  const auto is_the_operators_for_that_name = [&](const std::string& other_file) {
    const Value other = other_file.starts_with('.')
                            ? approval
                            : parse_json(read_file(approvals, other_file), other_file);
    return !is_by_a_caller(other) && other["name"].text() == approval["name"].text();
  };
  return is_by_a_caller(approval) && from_hex(digest) && file == digest + ".json" &&
         std::ranges::none_of(list_directory(approvals), is_the_operators_for_that_name);
}

// Another name could get in the way of an undo in any workspace, and never expire.
bool is_of_own_workspace(const store::Store& store, const std::string& file) {
  constexpr int64_t kDay = kNanosecondsPerSecond * 24 * 3600;
  const std::optional<store::ApplyName> name = store::ApplyName::parse(file);
  const std::optional<store::TaskRecord> task = name ? store.open_task(name->task) : std::nullopt;
  return task && name->time < now_nanoseconds() + kDay &&
         name->workspace == store::ApplyName::key_of(task->definition().workspace_source);
}

}  // namespace

Error not_for_this_caller(std::string_view what) {
  return Error::from_errno(EACCES, format("use {} for this caller", what));
}

bool CallerView::owns(const std::string& task) {
  if (store::QueueStore::is_id(task) && !owned_.contains(task) &&
      (scope_.is_whole || scope_.sees_all || scope_.owns(task)))
    owned_.insert(task);
  return owned_.contains(task);
}

// A worker opens a task before it opens that task's layers. Every caller may read the images.
bool CallerView::may_read_layer(const std::string& id) {
  if (readable_layers_.contains(id)) return true;
  const store::LayerStore layers(store_.path());
  const auto holds_it = [&](const std::string& task) { return layers.is_held_by(id, task); };
  if (!std::ranges::any_of(owned_, holds_it) && !store::is_held_by_an_image(layers, id))
    return false;
  readable_layers_.insert(id);
  return true;
}

std::string_view CallerView::area_of(const std::string& place) {
  if (!is_plain(place) || is_raw(place)) throw not_for_this_caller(place);
  if (scope_.is_whole) return {};
  for (const auto& [area, names] : kAreas) {
    const std::optional<std::string> rest = path_within(place, area);
    if (!rest) continue;
    const std::string name = rest->substr(0, rest->find('/'));
    if (names == Names::kLayers) {
      // A layer's own directory lists its holders, which may be other callers' tasks.
      if ((*rest == name || path_within(*rest, store::LayerStore::tree_path(name))) &&
          may_read_layer(name))
        return area;
    } else if (names == Names::kApplies) {
      if (name.empty() || owns(name.substr(0, name.find('-')))) return area;
    } else if (name.empty() || names == Names::kShared ||
               (names == Names::kTasks ? owns(name) : scope_.sees_all || name == scope_.name)) {
      return area;
    }
    throw Error::from_errno(ENOENT, "open " + place);
  }
  throw not_for_this_caller(place);
}

const CallerView::Frozen* CallerView::frozen_at(int directory) const {
  const auto found = std::ranges::find(frozen_, mount_of(directory),
                                       [](const Frozen& one) { return mount_of(one.shown.get()); });
  return found == frozen_.end() ? nullptr : &*found;
}

std::string CallerView::place_of(int directory, const std::string& path) {
  if (!is_plain(path)) throw not_for_this_caller(path);
  if (frozen_at(directory)) {
    if (join_path(path_on_mount(directory).value_or("deep"), path)
            .starts_with(store::kTransientPrefix))
      throw not_for_this_caller(path);
    return {};
  }
  const uint64_t mount = mount_of(directory);
  for (const auto& [area, top] : mounts_) {
    if (mount != mount_of(top.fd())) continue;
    const std::optional<std::string> within = path_on_mount(directory);
    std::string place = within ? join_path(join_path(area, *within), path) : "";
    if (within) area_of(place);
    return place;
  }
  throw not_for_this_caller(path);
}

Fd CallerView::open(int directory, const std::string& path, int flags) {
  if (directory == kTop) {
    const std::string_view area = area_of(path);
    if (scope_.is_whole ? is_among(path, kUsersDirectories)
                        : path == "service/tickets/" + scope_.name)
      store_.directory(path.c_str());
    if (area == Image::kConfigs) store::migrate_image_layers(store_.path());
    if (!mounts_.contains(area))
      mounts_.emplace(area, sandbox::Mount::bind(store_.directory(std::string(area).c_str()).get(),
                                                 "", sandbox::kReadOnlyMount));
    return open(mounts_.at(area).fd(), area.empty() ? path : *path_within(path, area), flags);
  }
  place_of(directory, path);
  Fd handle = path.empty()
                  ? duplicate(directory)
                  : open_beneath(directory, path, O_PATH | (flags & (O_DIRECTORY | O_NOFOLLOW)));
  if (flags & O_PATH) return handle;
  const struct stat status = status_of(handle.get());
  if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || is_withheld(handle.get())))
    throw not_for_this_caller(path);
  return open_at(AT_FDCWD, proc_path(handle.get()), O_RDONLY);
}

// Returns the directory that holds `place`, if the caller may change that file. A caller with the
// scope to approve must still leave the operator's approvals alone.
Fd CallerView::parent_to_change(const std::string& place, std::string_view patterns) const {
  if (std::ranges::none_of(split(patterns, ' '), [&](auto one) { return matches(one, place); }))
    throw not_for_this_caller(place);
  Fd parent = store_.directory(parent_path(place).c_str());
  if (place.starts_with("approvals/")) {
    const std::optional<std::string> old = read_if_present(parent.get(), base_name(place));
    if (!scope_.approves || (old && !is_by_a_caller(parse_json(*old, place))))
      throw not_for_this_caller(place);
  }
  return parent;
}

void CallerView::replace(int directory, const std::string& name, const std::string& bytes) {
  if (const Frozen* frozen = frozen_at(directory); frozen && name == "baseline")
    return replace_file_durably(frozen->layers.get(), name, bytes);
  const std::string place = place_of(directory, name);
  const std::string leaf = base_name(place);
  const Fd parent = parent_to_change(place, scope_.is_whole ? kUsersReplaceable : kReplaceable);
  if ((place.starts_with("approvals/") &&
       !caller_may_write(parse_json(bytes, place), parent.get(), leaf)) ||
      (place.starts_with("revisions/") &&
       status_at(parent.get(), leaf.substr(0, leaf.find('.')) + ".json")))
    throw not_for_this_caller(place);
  if (place.starts_with("applies/") && !is_of_own_workspace(store_, leaf))
    throw not_for_this_caller(place);
  if (place.starts_with("applies/") && leaf.ends_with(".task")) {
    const store::TaskRecord task = store_.open_task(leaf.substr(0, leaf.find('-'))).value();
    return replace_file_durably(parent.get(), leaf, to_byte_json(task.definition().to_value()));
  }
  replace_file_durably(parent.get(), leaf, bytes);
}

void CallerView::remove(int directory, const std::string& name) {
  const std::string place = place_of(directory, name);
  remove_tree(parent_to_change(place, scope_.is_whole ? kUsersRemovable : kRemovable).get(),
              base_name(place));
}

// The supervisor's descriptor is on a writable mount, where setuid bits and devices may count, and
// a mount of another namespace cannot be bound. So the caller gets the same directory from this
// namespace. For a --disk, only the supervisor can make such a mount.
Fd CallerView::show_frozen(const store::TaskRecord& task, int layers, int read_only) {
  constexpr size_t kMostFrozen = 8;
  if (frozen_.size() == kMostFrozen) frozen_.pop_back();
  Fd mount =
      status_of(layers).st_dev != status_of(task.fd()).st_dev
          ? duplicate(read_only)
          : duplicate(sandbox::Mount::bind(task.layers().get(), "", sandbox::kReadOnlyMount).fd());
  Fd shown = open_at(mount.get(), ".", O_RDONLY);
  frozen_.push_front({task.id(), duplicate(layers), std::move(mount), duplicate(shown.get())});
  return shown;
}

Fd CallerView::take_frozen(const std::string& task) {
  const auto found = std::ranges::find(frozen_, task, &Frozen::task);
  if (found == frozen_.end()) return {};
  Fd layers = std::move(found->layers);
  frozen_.erase(found);
  return layers;
}

}  // namespace stockade::launcher
