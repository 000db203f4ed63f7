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

// Walks the task's tree and its base side by side.
class Comparer {
 public:
  Comparer(const TaskRecord& record, const Definition& definition, size_t index, int files,
           Changes& changes)
      : index_(index),
        root_(definition.roots.at(index)),
        task_(view_of(record, files, root_.layer, root_.hidden)),
        base_(base_view_of(record, definition, root_.layer)),
        is_real_copy_(definition.stacks.at(root_.layer).is_real_copy),
        baseline_(files, record.access()),
        changes_(changes) {}

  void run() { compare_directory(task_.root(), base_.root(), "", 0); }

 private:
  using MaybeNode = std::optional<Node>;

  // Where the task's directory still lies over the base's, only its own layers can differ.
  std::set<std::string> names_to_compare(const MaybeNode& ours, const MaybeNode& theirs,
                                         const std::string& path) const {
    if (ours && ours->base_path == path && !is_real_copy_) return task_.own_names(*ours);
    std::set<std::string> names = ours ? task_.names(*ours) : std::set<std::string>();
    if (theirs) names.merge(base_.names(*theirs));
    return names;
  }

  // `ours` is the task's directory and `theirs` is the base's. Either may be missing.
  void compare_directory(const MaybeNode& ours, const MaybeNode& theirs,
                         const std::string& directory, int depth) {
    for (const std::string& name : names_to_compare(ours, theirs, directory)) {
      const std::string path = join_path(directory, name);
      if (root_.mount_points.contains(path)) continue;
      MaybeNode our_child = ours ? task_.child(*ours, name) : std::nullopt;
      if (our_child && Content::type_of(our_child->status.st_mode) == Type::kSpecial)
        our_child.reset();
      const bool is_oversized =
          depth == kMaxTreeDepth || (our_child && our_child->status.st_size > kLargestChangedFile);
      if (!is_hidden(root_.hidden, path) && !is_oversized) {
        compare(std::move(our_child), theirs ? base_.child(*theirs, name) : std::nullopt, path,
                depth + 1);
      } else if (is_oversized || (our_child && our_child->is_own)) {
        add({.root = index_,
             .path = path,
             .wanted = outline_of(our_child),
             .is_hidden = !is_oversized,
             .is_oversized = is_oversized});
      }
    }
  }

  void compare(MaybeNode ours, MaybeNode theirs, const std::string& path, int depth) {
    Change change{.root = index_,
                  .path = path,
                  .wanted = Content::of(task_, ours),
                  .found = outline_of(theirs)};
    if (ours && ours->is_file()) change.size = ours->status.st_size;
    if (ours && theirs && is_saved_anew(*ours, *theirs)) change.wanted.mode = change.found.mode;
    const Baseline::Entry* known = baseline_.find(join_path(root_.source, path));
    const size_t position = changes_.size();
    const bool differs = !(known && known->applied == change.wanted) && is_change(change, theirs);
    if (differs) add(change);

    if (!change.wanted.is_directory()) ours.reset();
    if (!change.found.is_directory()) theirs.reset();
    if (!ours && !theirs) return;
    compare_directory(ours, theirs, path, depth);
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
           theirs.status.st_nlink == 1 && ours.is_own && !is_real_copy_ &&
           !task_.was_copied_up(ours);
  }

  bool is_change(const Change& change, const MaybeNode& theirs) const {
    if (change.wanted.type != change.found.type || change.wanted.mode != change.found.mode)
      return true;
    if (!theirs || theirs->is_directory()) return false;
    if (theirs->is_file() && change.size != static_cast<uint64_t>(theirs->status.st_size))
      return true;
    return change.wanted != Content::of(base_, theirs);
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
  View task_;
  View base_;
  bool is_real_copy_;
  Baseline baseline_;
  Changes& changes_;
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

View host_view_of(const Definition& definition, const CopiedRoot& root, const FileAccess& access) {
  return {access.open_real_directory(root.source), definition.caller, access};
}

Changes list_changes(const TaskRecord& record, int files) {
  const Definition definition = record.definition();
  Changes changes;
  for (size_t index = 0; index < definition.roots.size(); ++index)
    Comparer(record, definition, index, files, changes).run();
  return changes;
}

std::string to_text(const Changes& changes) {
  std::string text;
  for (const Change& change : changes) {
    text += to_json(Object{{"root", change.root},
                           {"path", change.path},
                           {"wanted", change.wanted.to_value()},
                           {"size", change.size},
                           {"found", change.found.to_value()},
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
                       Content::from(entry["found"]), entry["implied"].flag(),
                       entry["hidden"].flag(), entry["oversized"].flag()});
  }
  return changes;
}

}  // namespace stockade::store
