#include "store/layers/project_base.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/path.h"
#include "store/layers/entry_copier.h"
#include "store/layers/squash.h"
#include "store/layers/stored_base.h"

namespace stockade::store {
namespace {

constexpr const char* kManifestFile = StoredBase::kManifestFile;
constexpr const char* kSourceFile = StoredBase::kSourceFile;
constexpr const char* kTidyMark = "tidy";

Marks marks_of_base(bool privileged) {
  return privileged ? Marks::kTrusted : Marks::kUser;
}

// What a user may read depends on their groups too.
std::string name_of_base(const std::string& path, const Caller& reader, bool privileged) {
  std::string key = format("{}\n{} {} {}", path, privileged, reader.uid, reader.gid);
  for (const gid_t group : std::set(reader.groups.begin(), reader.groups.end()))
    key += format(" {}", group);
  return format("{}{}", StoredBase::kNamePrefix, sha256_hex(key).substr(0, 24));
}

// Returns false if a layer has been removed.
bool try_hold(const LayerStore& store, const Layers& layers, const std::string& holder) try {
  store.hold(ids_of(layers), holder);
  return true;
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return false;
}

std::vector<std::string> ids_only_in(const Layers& layers, const Layers& others) {
  Layers rest = layers;
  std::erase_if(rest, [&](const Layer& layer) { return std::ranges::count(others, layer) > 0; });
  return ids_of(rest);
}

// Writes the layer that hides paths of a base.
struct HidingWriter {
  void write(const Node& directory, int copy, const std::string& path) {
    std::set<std::string> names;
    for (const auto& [rest, extent] : hidden_within(hidden, path))
      names.insert(rest.substr(0, rest.find('/')));
    if (names.contains("")) names = base.names(directory);
    for (const std::string& name : names) {
      const std::optional<Node> child = base.child(directory, name);
      const std::string inner = join_path(path, name);
      if (!child) continue;
      if (child->is_file() && substitutes.contains(inner)) {
        struct stat status = child->status;
        status.st_nlink = 1;
        status.st_size = static_cast<off_t>(substitutes.at(inner).size());
        copier.copy(sealed_file("substitute", substitutes.at(inner)).get(), status, copy, inner);
      } else if (is_hidden(hidden, inner)) {
        make_whiteout(copy, name);
      } else if (child->is_directory()) {
        write(*child, make_directory(copy, name, S_IRWXU).get(), inner);
      }
    }
    copier.finish_directory(EntryCopier::open_source(directory).get(), directory.status, copy);
  }

  const View& base;
  const HiddenPaths& hidden;
  const std::map<std::string, std::string>& substitutes;
  EntryCopier copier;
};

}  // namespace

ProjectBase::ProjectBase(const std::string& state, const std::string& path, const Caller& reader,
                         bool privileged)
    : state_(state),
      path_(path),
      name_(name_of_base(path, reader, privileged)),
      privileged_(privileged),
      layers_(state) {}

std::string ProjectBase::place() const {
  return format("{}/{}/{}", state_, StoredBase::kDirectory, name_);
}

// Retention may remove the directory at any moment. Its time says when the base was last used.
Fd ProjectBase::open_directory() const {
  for (;; make_directories(place(), S_IRWXU)) {
    if (Fd directory = open_if_present(AT_FDCWD, place(), O_RDONLY | O_DIRECTORY)) {
      check(futimens(directory.get(), nullptr), "date a base");
      return directory;
    }
  }
}

Capture ProjectBase::load(int directory) const {
  return {layers_, {marks_of_base(privileged_), privileged_}, directory, kManifestFile};
}

void ProjectBase::save(int directory, const Capture& capture, const Layers& before) const {
  if (!status_at(directory, kSourceFile)) replace_file(directory, kSourceFile, path_);
  if (capture.layers() != before) remove_tree(directory, kTidyMark);
  layers_.hold(ids_only_in(capture.layers(), before), name_);
  capture.save(directory, kManifestFile);
  layers_.release(ids_only_in(before, capture.layers()), name_);
}

ProjectBase::Frozen ProjectBase::freeze(const Source& source, const std::string& holder,
                                        const CopyProgress& progress) const {
  Source retaining = source;
  retaining.retains_left_out = true;
  HiddenPaths retained;
  Frozen frozen = update(retaining, holder, progress, retained);
  if (retained.empty()) return frozen;
  try {
    frozen.layers = hide_in_base(layers_, frozen.layers, retained, {}, privileged_, holder);
    return frozen;
  } catch (const Error& error) {
    if (error.code() != EOPNOTSUPP) throw;  // The state directory can hold no whiteout.
    return update(source, holder, progress, retained);
  }
}

ProjectBase::Frozen ProjectBase::update(const Source& source, const std::string& holder,
                                        const CopyProgress& progress, HiddenPaths& retained) const {
  // Most starts find nothing to store. They take no lock, and so do not wait for each other.
  const Fd directory = open_directory();
  const std::optional<struct stat> seen = status_at(directory.get(), kManifestFile);
  std::optional<Capture> capture(load(directory.get()));
  Layers held = capture->layers();
  // The task may have these layers already, for another grant of the same directory.
  Layers spared = held;
  std::erase_if(spared, [&](const Layer& layer) { return !layers_.is_held_by(layer.id, holder); });
  const auto release_all_but = [&](Layers kept) {
    kept.insert(kept.end(), spared.begin(), spared.end());
    layers_.release(ids_only_in(held, kept), holder);
  };
  std::optional<Scan> scan;
  if (!held.empty() && try_hold(layers_, held, holder)) scan = capture->scan(source);
  if (scan && !scan->has_changes() && !scan->is_worth_saving) {
    retained = std::move(scan->retained);
    return {std::move(held), std::move(scan->manifest)};
  }

  BoundedWait wait(
      "another task's copy of " + path_, [&] { return lock_holders(directory.get()); }, {},
      kImageWaitLimits);
  for (; !lock(directory.get(), LOCK_EX | LOCK_NB); wait.pause()) {
    if (progress) progress(0, 0);
  }
  if (status_of(directory.get()).st_nlink == 0) {  // Retention has just removed this base.
    release_all_but({});
    return update(source, holder, progress, retained);
  }
  const std::optional<struct stat> now = status_at(directory.get(), kManifestFile);
  if (!scan || !seen || !now || now->st_ino != seen->st_ino ||
      Capture::layers_in(directory.get(), kManifestFile) != held) {
    capture.emplace(load(directory.get()));
    if (!try_hold(layers_, capture->layers(), holder)) capture->forget();
    scan = capture->scan(source);
  }
  const Layers before = Capture::layers_in(directory.get(), kManifestFile);
  Frozen frozen;
  retained = std::move(scan->retained);
  frozen.unsettled = capture->update(source, std::move(*scan), holder, progress);
  std::ranges::copy(capture->layers(), std::back_inserter(held));
  // tidy() runs when a task ends. If none has for a long time, the stack must still be mountable.
  if (capture->layers().size() > 4 * kUsualDepth)
    capture->replace_layers(
        squash(layers_, capture->layers(), {}, marks_of_base(privileged_), holder));
  save(directory.get(), *capture, before);
  frozen.layers = capture->layers();
  frozen.manifest = std::move(*capture).take_manifest();
  release_all_but(frozen.layers);
  return frozen;
}

// After a reboot, a start must read every file of a layer that was not synced.
uint64_t ProjectBase::tidy() const {
  constexpr uint64_t kWorthSyncing = 256 << 20;
  if (status_at(AT_FDCWD, join_path(place(), kTidyMark))) return 0;
  const Fd directory = open_if_present(AT_FDCWD, place(), O_RDONLY | O_DIRECTORY);
  if (!directory || !lock(directory.get(), LOCK_EX | LOCK_NB)) return 0;
  Layers layers = Capture::layers_in(directory.get(), kManifestFile);
  if (layers.empty()) return 0;
  const uint64_t newest = layers_.size(layers.front().id);
  if (layers.size() > kUsualDepth) {
    Capture capture = load(directory.get());
    if (capture.layers() != layers) return 0;  // The manifest is damaged.
    capture.replace_layers(squash(layers_, layers, {}, marks_of_base(privileged_), name_));
    save(directory.get(), capture, layers);
    layers = capture.layers();
  }
  create_file(directory.get(), kTidyMark, "", 0600);
  lock(directory.get(), LOCK_UN);
  for (const Layer& layer : layers) {
    if (layers_.size(layer.id) >= kWorthSyncing) layers_.sync(layer.id);
  }
  return newest;
}

Layers hide_in_base(const LayerStore& store, Layers base, const HiddenPaths& hidden,
                    const std::map<std::string, std::string>& substitutes, bool privileged,
                    const std::string& holder) {
  const View view({}, store.open(base), marks_of_base(privileged));
  HiddenPaths shown = hidden;
  std::erase_if(shown, [&](const auto& one) {
    const std::optional<Node> node = view.find(one.first);
    if (!node) return true;
    if (node->is_file() && substitutes.contains(one.first))
      return read_all(view.open_file(*node).get()) == substitutes.at(one.first);
    return one.second == Hide::kContents && view.names(*node).empty();
  });
  if (shown.empty()) return base;
  LayerStore::Draft draft(store, holder);
  const Fd tree = make_directory(draft.directory(), LayerStore::kTree, S_IRWXU);
  HidingWriter{view, shown, substitutes, {tree.get(), EntryCopier::Attributes::kWithoutMarks}}
      .write(view.root(), tree.get(), "");
  base.insert(base.begin(), {draft.keep()});
  return base;
}

}  // namespace stockade::store
