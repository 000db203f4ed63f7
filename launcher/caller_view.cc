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
#include "store/layers/image_layers.h"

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
    "applies/*.json applies/*.task applies/*.bytes drafts/* revisions/* approvals/*";
constexpr std::string_view kRemovable =
    "applying/* applies/* tasks/*/applied service/unstarted/* service/queue/* approvals/*";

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

Error not_for_a_worker(std::string_view what) {
  return Error::from_errno(EACCES, format("use {} for this caller", what));
}

bool CallerView::owns(const std::string& task) {
  if (store::QueueStore::is_id(task) && !owned_.contains(task) &&
      (caller_.sees_all || context_.queue_store.has(caller_.name, task)))
    owned_.insert(task);
  return owned_.contains(task);
}

// A worker opens a task before it opens that task's layers. Every caller may read the images.
bool CallerView::may_read_layer(const std::string& id) {
  if (readable_layers_.contains(id)) return true;
  const store::LayerStore layers(context_.store.path());
  const auto holds_it = [&](const std::string& task) { return layers.is_held_by(id, task); };
  if (!std::ranges::any_of(owned_, holds_it) && !store::is_held_by_an_image(layers, id))
    return false;
  readable_layers_.insert(id);
  return true;
}

std::string_view CallerView::area_of(const std::string& place) {
  for (const auto& [area, names] : kAreas) {
    const std::optional<std::string> rest = path_within(place, area);
    if (!rest || place != normal_path(place.c_str())) continue;
    const std::string name = rest->substr(0, rest->find('/'));
    if (names == Names::kLayers) {
      // A layer's own directory lists its holders, which may be other callers' tasks.
      if ((*rest == name || path_within(*rest, store::LayerStore::tree_path(name))) &&
          may_read_layer(name))
        return area;
    } else if (names == Names::kApplies) {
      if (name.empty() || owns(name.substr(0, name.find('-')))) return area;
    } else if (name.empty() || names == Names::kShared ||
               (names == Names::kTasks ? owns(name) : caller_.sees_all || name == caller_.name)) {
      return area;
    }
    throw Error::from_errno(ENOENT, "open " + place);
  }
  throw not_for_a_worker(place);
}

std::string CallerView::place_of(int directory, const std::string& path) {
  const uint64_t mount = mount_of(directory);
  if (frozen_shown_ && mount == mount_of(frozen_shown_.get())) return {};
  for (const auto& [area, top] : mounts_) {
    if (mount != mount_of(top.fd())) continue;
    const std::optional<std::string> within = path_on_mount(directory);
    std::string place = within ? join_path(join_path(area, *within), path) : "";
    if (within) area_of(place);
    return place;
  }
  throw not_for_a_worker(path);
}

Fd CallerView::open(int directory, const std::string& path, int flags) {
  if (directory == kTop) {
    const std::string_view area = area_of(path);
    if (path == "service/tickets/" + caller_.name) context_.store.directory(path.c_str());
    if (area == Image::kConfigs) store::migrate_image_layers(context_.store.path());
    if (!mounts_.contains(area))
      mounts_.emplace(
          area, sandbox::Mount::bind(context_.store.directory(std::string(area).c_str()).get(), "",
                                     sandbox::kReadOnlyMount));
    return open(mounts_.at(area).fd(), *path_within(path, area), flags);
  }
  place_of(directory, path);
  Fd handle = path.empty()
                  ? duplicate(directory)
                  : open_beneath(directory, path, O_PATH | (flags & (O_DIRECTORY | O_NOFOLLOW)));
  if (flags & O_PATH) return handle;
  const struct stat status = status_of(handle.get());
  if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || is_withheld(handle.get())))
    throw not_for_a_worker(path);
  return open_at(AT_FDCWD, proc_path(handle.get()), O_RDONLY);
}

// Returns the directory that holds `place`, if the caller may change that file. A caller with the
// scope to approve must still leave the operator's approvals alone.
Fd CallerView::parent_to_change(const std::string& place, std::string_view patterns) const {
  if (std::ranges::none_of(split(patterns, ' '), [&](auto one) { return matches(one, place); }))
    throw not_for_a_worker(place);
  Fd parent = context_.store.directory(parent_path(place).c_str());
  if (place.starts_with("approvals/")) {
    const std::optional<std::string> old = read_if_present(parent.get(), base_name(place));
    if (!caller_.approves || (old && !is_by_a_caller(parse_json(*old, place))))
      throw not_for_a_worker(place);
  }
  return parent;
}

void CallerView::replace(int directory, const std::string& name, const std::string& bytes) {
  if (frozen_shown_ && mount_of(directory) == mount_of(frozen_shown_.get()) && name == "baseline")
    return replace_file_durably(frozen_.get(), name, bytes);
  const std::string place = place_of(directory, name);
  const std::string leaf = base_name(place);
  const Fd parent = parent_to_change(place, kReplaceable);
  if ((place.starts_with("approvals/") &&
       !caller_may_write(parse_json(bytes, place), parent.get(), leaf)) ||
      (place.starts_with("revisions/") &&
       status_at(parent.get(), leaf.substr(0, leaf.find('.')) + ".json")))
    throw not_for_a_worker(place);
  if (place.starts_with("applies/") && !is_of_own_workspace(context_.store, leaf))
    throw not_for_a_worker(place);
  if (place.starts_with("applies/") && leaf.ends_with(".task")) {
    const store::TaskRecord task = context_.store.open_task(leaf.substr(0, leaf.find('-'))).value();
    return replace_file_durably(parent.get(), leaf, to_byte_json(task.definition().to_value()));
  }
  replace_file_durably(parent.get(), leaf, bytes);
}

void CallerView::remove(int directory, const std::string& name) {
  const std::string place = place_of(directory, name);
  remove_tree(parent_to_change(place, kRemovable).get(), base_name(place));
}

// The supervisor's descriptor is on the state directory's own mount, where setuid bits and devices
// may count, and a mount of another namespace cannot be bound. So the worker gets the same
// directory from this namespace. A --disk has a mount of its own, on which neither counts.
Fd CallerView::show_frozen(const store::TaskRecord& task, int layers) {
  if (status_of(layers).st_dev != status_of(task.fd()).st_dev) {
    frozen_shown_ = duplicate(layers);
  } else {
    frozen_mount_ = sandbox::Mount::bind(task.layers().get(), "", sandbox::kReadOnlyMount);
    frozen_shown_ = open_at(frozen_mount_->fd(), ".", O_RDONLY);
  }
  frozen_task_ = task.id();
  frozen_ = duplicate(layers);
  return duplicate(frozen_shown_.get());
}

Fd CallerView::take_frozen(const std::string& task) {
  if (task != frozen_task_) return {};
  frozen_shown_.close();
  return std::move(frozen_);
}

}  // namespace stockade::launcher
