#include "store/files/changes.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/baseline.h"
#include "store/files/host_listing.h"

namespace stockade::store {
namespace {

using Type = Content::Type;

constexpr auto kTypeNames =
    std::to_array<std::string_view>({"nothing", "file", "link", "directory", "special"});

Content outline_of(const std::optional<Node>& node) {
  if (!node) return {};
  return {Content::type_of(node->status.st_mode),
          node->is_link() ? 0 : node->status.st_mode & 0777};
}

// What a real copy held at the start: by directory, then by name.
using Manifest = std::map<std::string, std::map<std::string, Content>>;

// Walks the task's tree and the host's side by side.
class Comparer {
 public:
  Comparer(const Definition& definition, size_t index, int layers, const FileAccess& access,
           Changes& changes)
      : index_(index),
        root_(definition.roots.at(index)),
        began_(definition.began),
        task_(view_of(definition, root_, layers, access)),
        host_(host_view_of(definition, root_, access)),
        baseline_(layers, access),
        host_listing_(layers, access),
        changes_(changes) {
    if (!root_.is_real_copy) return;
    const std::string text = access.read_file(layers, root_.manifest(), SIZE_MAX);
    for (const std::string_view line : split(text, '\n')) {
      const Value entry = parse_byte_json(line);
      const std::string& path = entry["path"].text();
      manifest_[parent_path(path)][base_name(path)] = Content::from(entry["content"]);
    }
  }

  void run() {
    const size_t first = changes_.size();
    compare_directory(task_.root(), host_.root(), {});
    // A copied-up file that the host lacks was either renamed by the task, which also leaves a
    // deletion, or deleted on the host, which is a conflict.
    const auto deletions = std::count_if(
        changes_.begin() + static_cast<ptrdiff_t>(first), changes_.end(),
        [](const Change& c) { return !c.wanted.exists() && !c.found.is_directory(); });
    if (std::cmp_greater(orphans_.size(), deletions)) {
      for (const size_t orphan : orphans_) changes_[orphan].is_stale = true;
    }
  }

 private:
  using MaybeNode = std::optional<Node>;

  // Where the task's directory still lies over the host's, only its upper half can differ.
  std::set<std::string> names_to_compare(const MaybeNode& ours, const MaybeNode& theirs,
                                         const std::string& path) const {
    if (ours && ours->lower && ours->lower_path == path) return task_.upper_names(*ours);
    std::set<std::string> names = ours ? task_.names(*ours) : std::set<std::string>();
    if (!root_.is_real_copy) {
      if (theirs) names.merge(host_.names(*theirs));
    } else if (const auto copied = manifest_.find(path); copied != manifest_.end()) {
      for (const auto& [name, content] : copied->second) names.insert(name);
    }
    return names;
  }

  struct Place {
    std::string path;
    int depth = 0;
    bool parent_changed = false;  // The host has added or removed names in the parent directory.
    bool was_moved = false;       // The host has renamed a directory above, or changed its mode.
  };

  // `ours` is the task's directory and `theirs` is the host's. Either may be missing.
  void compare_directory(const MaybeNode& ours, const MaybeNode& theirs, const Place& place) {
    const bool has_changed = theirs && nanoseconds_of(theirs->status.st_ctim) > began_;
    for (const std::string& name : names_to_compare(ours, theirs, place.path)) {
      const std::string path = join_path(place.path, name);
      if (root_.mount_points.contains(path)) continue;
      MaybeNode our_child = ours ? task_.child(*ours, name) : std::nullopt;
      if (our_child && Content::type_of(our_child->status.st_mode) == Type::kSpecial)
        our_child.reset();
      const bool is_oversized = place.depth == kMaxTreeDepth ||
                                (our_child && our_child->status.st_size > kLargestChangedFile);
      if (!is_hidden(root_.hidden, path) && !is_oversized) {
        compare(std::move(our_child), theirs ? host_.child(*theirs, name) : std::nullopt,
                {path, place.depth + 1, has_changed, place.was_moved});
      } else if (is_oversized || (our_child && our_child->upper)) {
        add({.root = index_,
             .path = path,
             .wanted = outline_of(our_child),
             .is_hidden = !is_oversized,
             .is_oversized = is_oversized});
      }
    }
  }

  void compare(MaybeNode ours, MaybeNode theirs, Place place) {
    const std::string& path = place.path;
    Change change{.root = index_,
                  .path = path,
                  .wanted = Content::of(task_, ours),
                  .found = outline_of(theirs)};
    if (ours && ours->is_file()) change.size = ours->status.st_size;
    if (ours && theirs && is_saved_anew(*ours, *theirs)) change.wanted.mode = change.found.mode;
    if (theirs) {
      change.inode = theirs->status.st_ino;
      change.ctime = nanoseconds_of(theirs->status.st_ctim);
    }
    const Baseline::Entry* known = baseline_.find(join_path(root_.source, path));
    if (known) {
      change.is_stale = known->is_stale || known->found != change.found ||
                        known->inode != change.inode ||
                        (known->ctime != change.ctime && !change.found.is_directory());
    } else {
      change.is_stale = theirs ? change.ctime > began_ || place.was_moved : was_on_host(place);
      // A change of a directory's entries sets both ctime and mtime. A rename sets only ctime.
      place.was_moved = place.was_moved || (change.is_stale && theirs &&
                                            change.ctime > nanoseconds_of(theirs->status.st_mtim));
    }
    const size_t position = changes_.size();
    const bool differs = !(known && known->applied == change.wanted) && is_change(change, theirs);
    if (differs) add(change);
    if (differs && !known && !theirs && place.parent_changed && ours->is_file() &&
        ours->status.st_nlink == 1 && task_.was_copied_up(*ours)) {
      orphans_.push_back(position);
    }

    if (!change.wanted.is_directory()) ours.reset();
    if (!change.found.is_directory()) theirs.reset();
    if (!ours && !theirs) return;
    compare_directory(ours, theirs, place);
    if (!differs || (change.wanted.exists() && change.found.exists())) return;
    changes_[position].is_implied = changes_.size() > position + 1;
    if (!changes_[position].is_implied && holds_what_is_not_the_tasks(path)) changes_.pop_back();
  }

  // An editor that saves by rename leaves the umask's mode on the file. Applying that mode would
  // open up a private file or shut a team out, so the host's mode is kept. A file with other hard
  // links is excluded, because the kernel does not mark its copy.
  bool is_saved_anew(const Node& ours, const Node& theirs) const {
    const mode_t mode = ours.status.st_mode & 0777;
    return ours.is_file() && theirs.is_file() && (mode == 0644 || mode == 0664) &&
           (theirs.status.st_mode & 0111) == 0 && (theirs.status.st_mode & 0777) != mode &&
           theirs.status.st_nlink == 1 && ours.upper && !root_.is_real_copy &&
           !task_.was_copied_up(ours);
  }

  bool is_change(const Change& change, const MaybeNode& theirs) const {
    if (root_.is_real_copy && change.wanted == original(change.path)) return false;
    if (change.wanted.type != change.found.type || change.wanted.mode != change.found.mode)
      return true;
    if (!theirs || theirs->is_directory()) return false;
    if (theirs->is_file() && change.size != static_cast<uint64_t>(theirs->status.st_size))
      return true;
    return change.wanted != Content::of(host_, theirs);
  }

  bool was_on_host(const Place& place) {
    return original(place.path).exists() ||
           (place.parent_changed && host_listing_.has(root_, place.path));
  }

  Content original(const std::string& path) const {
    const auto directory = manifest_.find(parent_path(path));
    if (directory == manifest_.end()) return {};
    const auto entry = directory->second.find(base_name(path));
    return entry == directory->second.end() ? Content() : entry->second;
  }

  bool holds_what_is_not_the_tasks(const std::string& path) const {
    const auto point = root_.mount_points.lower_bound(path + "/");
    const auto hidden = root_.hidden.lower_bound(path + "/");
    return (point != root_.mount_points.end() && path_within(*point, path)) ||
           (hidden != root_.hidden.end() && path_within(hidden->first, path)) ||
           root_.hidden.contains(path);
  }

  void add(Change change) {
    if (changes_.size() == kMostChanges)
      throw Error(ErrorKind::kTooLarge, format("there are more than {} changes", kMostChanges), {},
                  E2BIG);
    changes_.push_back(std::move(change));
  }

  size_t index_;
  const CopiedRoot& root_;
  int64_t began_;
  View task_;
  View host_;
  Manifest manifest_;
  Baseline baseline_;
  HostListing host_listing_;
  Changes& changes_;
  std::vector<size_t> orphans_;
};

}  // namespace

Value Content::to_value() const {
  return Object{
      {"type", kTypeNames.at(static_cast<size_t>(type))}, {"mode", mode}, {"sha256", digest}};
}

Content Content::from(const Value& value) {
  const auto* name = std::ranges::find(kTypeNames, value["type"].text());
  if (name == kTypeNames.end()) throw Error("the change list has an unknown type");
  return {static_cast<Type>(name - kTypeNames.begin()), value["mode"].as<mode_t>(),
          value["sha256"].text()};
}

Type Content::type_of(mode_t mode) {
  return S_ISREG(mode)   ? Type::kFile
         : S_ISLNK(mode) ? Type::kLink
         : S_ISDIR(mode) ? Type::kDirectory
                         : Type::kSpecial;
}

Content Content::of(const View& view, const std::optional<Node>& node) {
  Content content = outline_of(node);
  if (!node) return content;
  if (node->is_file() && node->status.st_size <= kLargestChangedFile) {
    content.digest = sha256_of_file(view.open_file(*node).get(), kLargestChangedFile);
  }
  if (node->is_link()) content.digest = sha256_hex(View::link_target(*node));
  return content;
}

bool Change::discards_content() const {
  if (found.type != Type::kFile && found.type != Type::kLink) return false;
  return wanted.type != found.type || (found.type == Type::kFile && size == 0);
}

std::string_view Change::verb() const {
  return !wanted.exists() ? "deleted" : found.exists() ? "modified" : "added";
}

View view_of(const Definition& definition, const CopiedRoot& root, int layers,
             const FileAccess& access) {
  Fd layer = access.open_beneath(layers, root.layer, O_PATH | O_DIRECTORY);
  if (root.is_real_copy) return {std::move(layer), Caller(), access};
  return {std::move(layer),      access.open_real_directory(root.source),
          root.hidden,           definition.caller,
          definition.privileged, access};
}

View host_view_of(const Definition& definition, const CopiedRoot& root, const FileAccess& access) {
  return {Fd(), access.open_real_directory(root.source), {}, definition.caller, false, access};
}

Changes list_changes(const Definition& definition, int layers, const FileAccess& access) {
  Changes changes;
  for (size_t index = 0; index < definition.roots.size(); ++index) {
    Comparer(definition, index, layers, access, changes).run();
  }
  return changes;
}

void write_manifest(const CopiedRoot& root, int layers) {
  const Fd copy = open_beneath(layers, root.layer, O_PATH | O_DIRECTORY);
  const View view(duplicate(copy.get()), Caller());
  std::string text;
  walk_tree(copy.get(), [&](const Entry& entry) {
    Node node{.upper = open_at(entry.parent, entry.name, O_PATH | O_NOFOLLOW),
              .status = entry.status};
    text += to_byte_json(Object{{"path", entry.path},
                                {"content", Content::of(view, std::move(node)).to_value()}}) +
            "\n";
  });
  replace_file(layers, root.manifest(), text);
}

std::string to_text(const Changes& changes) {
  std::string text;
  for (const Change& change : changes) {
    text += to_json(Object{{"root", change.root},
                           {"path", change.path},
                           {"wanted", change.wanted.to_value()},
                           {"size", change.size},
                           {"found", change.found.to_value()},
                           {"inode", change.inode},
                           {"ctime", change.ctime},
                           {"stale", change.is_stale},
                           {"implied", change.is_implied},
                           {"hidden", change.is_hidden},
                           {"oversized", change.is_oversized}}) +
            "\n";
  }
  return text;
}

Changes changes_from(std::string_view text) {
  Changes changes;
  for (const std::string_view line : split(text, '\n')) {
    const Value entry = parse_json(line, "the change list");
    const Value& exact = entry["path_base64"];
    changes.push_back({entry["root"].as<size_t>(),
                       exact.is_null() ? entry["path"].text() : from_base64(exact.text()).value(),
                       Content::from(entry["wanted"]), entry["size"].as<uint64_t>(),
                       Content::from(entry["found"]), entry["inode"].as<uint64_t>(),
                       entry["ctime"].integer(), entry["stale"].flag(), entry["implied"].flag(),
                       entry["hidden"].flag(), entry["oversized"].flag()});
  }
  return changes;
}

}  // namespace stockade::store
