#include "store/files/changes.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/hashed_view.h"
#include "store/files/task_stacks.h"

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

bool is_same_inode(const struct stat& one, const struct stat& other) {
  return one.st_ino == other.st_ino && one.st_dev == other.st_dev;
}

// Returns a directory as the layers beneath its entry `node` show it.
Node beneath(const Node& directory, const Node& node) {
  Node lower{.status = directory.status, .base_path = directory.base_path};
  for (const Node::Part& part : directory.parts) {
    if (part.layer > node.parts.front().layer)
      lower.parts.push_back({duplicate(part.fd.get()), part.layer});
  }
  return lower;
}

// Walks two trees side by side: a task's, and its base or another task's.
class Comparer {
 public:
  // With `keeps_modes`, a file that is_saved_anew() is listed with the base's mode.
  struct Settings {
    size_t index;
    const CopiedRoot& root;
    bool keeps_modes;
  };

  Comparer(const Settings& settings, HashedView task, HashedView base, Changes& changes)
      : index_(settings.index),
        root_(settings.root),
        keeps_modes_(settings.keeps_modes),
        task_(std::move(task)),
        base_(std::move(base)),
        changes_(changes) {}

  void run(bool has_ended) {
    compare_directory(task_.view().root(), base_.view().root(), "", 0);
    task_.save(has_ended);
    base_.save(false);
  }

 private:
  using MaybeNode = std::optional<Node>;

  // A name can differ only if it is in a layer above those that the two directories share.
  std::set<std::string> names_to_compare(const MaybeNode& ours, const MaybeNode& theirs) const {
    size_t our_count = ours ? ours->parts.size() : 0;
    size_t their_count = theirs ? theirs->parts.size() : 0;
    while (our_count > 0 && their_count > 0 &&
           is_same_inode(status_of(ours->parts[our_count - 1].fd.get()),
                         status_of(theirs->parts[their_count - 1].fd.get()))) {
      --our_count;
      --their_count;
    }
    std::set<std::string> names;
    const auto add_names = [&](const View& view, const Node::Part& part) {
      for (std::string& name : view.access().list_directory(part.fd.get()))
        names.insert(std::move(name));
    };
    while (our_count > 0) add_names(task_.view(), ours->parts[--our_count]);
    while (their_count > 0) add_names(base_.view(), theirs->parts[--their_count]);
    return names;
  }

  // `ours` is the task's directory and `theirs` is the base's. Either may be missing.
  void compare_directory(const MaybeNode& ours, const MaybeNode& theirs,
                         const std::string& directory, int depth) {
    for (const std::string& name : names_to_compare(ours, theirs)) {
      const std::string path = join_path(directory, name);
      if (root_.mount_points.contains(path)) continue;
      MaybeNode mine = ours ? task_.view().child(*ours, name) : std::nullopt;
      MaybeNode other = theirs ? base_.view().child(*theirs, name) : std::nullopt;
      if (mine && other && !mine->is_directory() && is_same_inode(mine->status, other->status))
        continue;
      if (outline_of(mine).type == Type::kSpecial) {
        if (outline_of(other).type == Type::kSpecial) continue;
        mine.reset();
      }
      Change change{
          .root = index_, .path = path, .wanted = outline_of(mine), .found = outline_of(other)};
      change.is_oversized =
          depth == kMaxTreeDepth || (mine && mine->status.st_size > kLargestChangedFile);
      change.is_hidden = !change.is_oversized && is_hidden(root_.hidden, path);
      if (change.is_oversized || change.is_hidden) {
        change.found = {};
        if (mine && (change.is_oversized || mine->is_own) && !is_same_file(*mine, other))
          add(std::move(change));
        continue;
      }
      if (keeps_modes_ && mine && other && is_saved_anew(*ours, *mine, *theirs, *other, name))
        change.wanted.mode = change.found.mode;
      compare(std::move(change), std::move(mine), std::move(other), depth + 1);
    }
  }

  void compare(Change change, MaybeNode ours, MaybeNode theirs, int depth) {
    change.wanted.digest = task_.content_of(ours).digest;
    if (ours && ours->is_file()) change.size = ours->status.st_size;
    const size_t position = changes_.size();
    const bool differs = is_change(change, theirs);
    if (differs) add(change);

    if (!change.wanted.is_directory()) ours.reset();
    if (!change.found.is_directory()) theirs.reset();
    if (!ours && !theirs) return;
    compare_directory(ours, theirs, change.path, depth);
    if (!differs || (change.wanted.exists() && change.found.exists())) return;
    changes_[position].is_implied = changes_.size() > position + 1;
    if (!changes_[position].is_implied && holds_what_is_not_the_tasks(change.path))
      changes_.pop_back();
  }

  bool is_same_file(const Node& ours, const MaybeNode& theirs) const {
    return ours.is_file() &&
           outline_of(theirs) == Content{Type::kFile, ours.status.st_mode & 0777} &&
           have_same_bytes(task_.view().open_file(ours).get(),
                           base_.view().open_file(*theirs).get());
  }

  // An editor that saves by rename leaves the umask's mode on the file. Applying that mode would
  // open up a private file or shut a team out, so the host's mode is kept. A file with other hard
  // links is excluded, because the kernel does not mark its copy.
  bool is_saved_anew(const Node& our_directory, const Node& ours, const Node& their_directory,
                     const Node& theirs, const std::string& name) const {
    const mode_t mode = ours.status.st_mode & 0777;
    if (!ours.is_file() || !theirs.is_file() || (mode != 0644 && mode != 0664) ||
        (theirs.status.st_mode & 0111) != 0 || (theirs.status.st_mode & 0777) == mode ||
        theirs.status.st_nlink != 1)
      return false;
    if (!theirs.is_own) return was_made_anew(our_directory, ours, name);
    // A file that an earlier run added is unmarked too, and a change of its mode is meant.
    const Node lower = beneath(their_directory, theirs);
    const MaybeNode earlier = base_.view().child(lower, name);
    return earlier && is_saved_anew(our_directory, ours, lower, *earlier, name);
  }

  // Whether the task or an ancestor made the file, with the mode that it has now.
  bool was_made_anew(const Node& directory, const Node& file, const std::string& name) const {
    if (!file.is_own) return false;
    if (!task_.view().was_copied_up(file)) return true;
    const Node lower = beneath(directory, file);
    const MaybeNode earlier = task_.view().child(lower, name);
    return earlier && earlier->status.st_mode == file.status.st_mode &&
           was_made_anew(lower, *earlier, name);
  }

  bool is_change(const Change& change, const MaybeNode& theirs) {
    if (change.wanted.type != change.found.type || change.wanted.mode != change.found.mode)
      return true;
    if (!theirs || theirs->is_directory()) return false;
    if (theirs->is_file() && change.size != static_cast<uint64_t>(theirs->status.st_size))
      return true;
    return change.wanted != base_.content_of(theirs);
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
  bool keeps_modes_;
  HashedView task_;
  HashedView base_;
  Changes& changes_;
};

HashedView hashed_view_of(const TaskRecord& record, const Definition& definition, int files,
                          const CopiedRoot& root) {
  View view = view_of(record, files, root.layer, root.hidden);
  return HashedView::of_task(record, root.layer, definition.stacks.at(root.layer), std::move(view));
}

// What either task could not see is no difference between them.
CopiedRoot seen_by_both(CopiedRoot root, const CopiedRoot& other) {
  root.hidden.insert(other.hidden.begin(), other.hidden.end());
  root.mount_points.insert(other.mount_points.begin(), other.mount_points.end());
  return root;
}

HashedView hashed_base_of(const TaskRecord& record, const Definition& definition,
                          const CopiedRoot& root) {
  return HashedView::of_base(record, definition.stacks.at(root.layer),
                             base_view_of(record, definition, root.layer));
}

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

bool comes_before(const Change& one, const Change& other) {
  const auto rank = [](char c) { return c == '/' ? -1 : static_cast<unsigned char>(c); };
  if (one.root != other.root) return one.root < other.root;
  return std::ranges::lexicographical_compare(one.path, other.path, {}, rank, rank);
}

View host_view_of(const Definition& definition, const CopiedRoot& root, const FileAccess& access) {
  return {access.open_real_directory(root.source), definition.caller, access};
}

Changes list_changes(const TaskRecord& record, int files, bool has_ended) {
  const Definition definition = record.definition();
  Changes changes;
  for (size_t index = 0; index < definition.roots.size(); ++index) {
    const CopiedRoot& root = definition.roots[index];
    HashedView task = hashed_view_of(record, definition, files, root);
    const Stack& stack = definition.stacks.at(root.layer);
    Comparer({index, root, !stack.is_real_copy}, std::move(task),
             hashed_base_of(record, definition, root), changes)
        .run(has_ended);
  }
  return changes;
}

const CopiedRoot& same_root_in(const Definition& from, const CopiedRoot& root) {
  const auto found = std::ranges::find(from.roots, root.source, &CopiedRoot::source);
  if (found != from.roots.end()) return *found;
  throw Error(format("only one of the two tasks has a copy of {}", root.source),
              "name two tasks of one workspace");
}

Changes compare_tasks(const TaskRecord& from, int from_files, const TaskRecord& to, int to_files) {
  const Definition earlier = from.definition();
  const Definition later = to.definition();
  for (const CopiedRoot& root : earlier.roots) same_root_in(later, root);
  Changes changes;
  for (size_t index = 0; index < later.roots.size(); ++index) {
    const CopiedRoot& other = same_root_in(earlier, later.roots[index]);
    const CopiedRoot both = seen_by_both(later.roots[index], other);
    Comparer({index, both, false}, hashed_view_of(to, later, to_files, later.roots[index]),
             hashed_view_of(from, earlier, from_files, other), changes)
        .run(false);
  }
  return changes;
}

Changes compare_bases(const TaskRecord& from, const TaskRecord& to) {
  const Definition earlier = from.definition();
  const Definition later = to.definition();
  Changes changes;
  for (size_t index = 0; index < earlier.roots.size(); ++index) {
    const CopiedRoot& root = earlier.roots[index];
    const CopiedRoot& other = same_root_in(later, root);
    const CopiedRoot both = seen_by_both(root, other);
    Comparer({index, both, false}, hashed_base_of(to, later, other),
             hashed_base_of(from, earlier, root), changes)
        .run(false);
  }
  return changes;
}

std::string to_text(const Changes& changes) {
  std::string text;
  for (const Change& change : changes) {
    Object line = {{"root", change.root},
                   {"path", change.path},
                   {"wanted", change.wanted.to_value()},
                   {"size", change.size},
                   {"found", change.found.to_value()},
                   {"implied", change.is_implied},
                   {"hidden", change.is_hidden},
                   {"oversized", change.is_oversized}};
    text += to_json(std::move(line)) + "\n";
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
                       Content::from(entry["found"]), entry["implied"].flag(),
                       entry["hidden"].flag(), entry["oversized"].flag()});
  }
  return changes;
}

}  // namespace stockade::store
