#include "store/files/task_stacks.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "store/files/applied_layers.h"
#include "store/files/baseline.h"
#include "store/files/hashed_view.h"
#include "store/files/turns.h"
#include "store/layers/entry_copier.h"
#include "store/layers/squash.h"

namespace stockade::store {
namespace {

// In a live task's directory: a Capture's file for each upper layer that a snapshot has copied.
constexpr const char* kCaptures = "captures";

const Stack& stack_named(const TaskRecord& record, const Definition& definition,
                         const std::string& name) {
  const auto stack = definition.stacks.find(name);
  if (stack == definition.stacks.end())
    throw Error(format("task {} has no stack of layers for {}", record.id(), name));
  return stack->second;
}

View open_view(const TaskRecord& record, int files, const std::string& name, bool with_base,
               HiddenPaths hidden) {
  const Fd held = lock_stacks(record, LOCK_SH);
  const Definition definition = record.definition();
  const Stack& stack = stack_named(record, definition, name);
  const LayerStore store = record.layer_store();
  std::vector<Fd> own = store.open(stack.own);
  own.insert(own.begin(), record.access().descend(files, name));
  return {std::move(own),
          with_base && !stack.is_real_copy ? store.open(stack.base) : std::vector<Fd>(),
          marks_of(definition.privileged, name), std::move(hidden), record.access()};
}

Beneath beneath_own_layers(const Stack& stack) {
  return {stack.is_real_copy ? Layers() : stack.base, stack.lies_on_host};
}

bool is_kept_file(const std::string& name) {
  return !name.starts_with(kTransientPrefix) && name != "lost+found";
}

void copy_entries(int from, int to, const std::function<bool(const std::string&)>& is_wanted) {
  const View view(duplicate(from), Caller());
  const Node top = view.root();
  EntryCopier copier(to, EntryCopier::Attributes::kAll);
  for (const std::string& name : view.names(top)) {
    if (const std::optional<Node> entry = is_wanted(name) ? view.child(top, name) : std::nullopt)
      copier.copy_tree(view, *entry, to, name);
  }
}

// Releases those of `candidates` that the task's stored files no longer refer to.
void release_unused(const TaskRecord& record, std::vector<std::string> candidates) {
  if (candidates.empty()) return;
  const std::set<std::string> used = layers_used_by(record);
  std::erase_if(candidates, [&](const std::string& id) { return used.contains(id); });
  record.layer_store().release(candidates, record.id());
}

Stacks freeze_locked(const TaskRecord& record, int files) {
  Definition definition = record.definition();
  const LayerStore store = record.layer_store();
  std::map<std::string, std::string> moves;
  for (auto& [name, stack] : definition.stacks) {
    const Fd upper = descend(files, name);
    if (!upper || is_empty_directory(upper.get())) continue;
    const std::string& id = moves[name] = LayerStore::Draft(store, record.id()).keep();
    stack.own.insert(stack.own.begin(),
                     {id, layer_user(definition.on_host, definition.privileged, name)});
  }
  if (moves.empty()) return definition.stacks;
  // A layer with no tree counts as empty. So the stacks may list it before the tree is moved.
  record.save_durably(definition);
  const Fd layers = store.directory();
  for (const auto& [name, id] : moves) {
    check(renameat(files, name.c_str(), layers.get(), LayerStore::tree_path(id).c_str()),
          "freeze the task's files");
    // If this fails, the files are only hashed again.
    renameat(record.fd(), LayerDigests::file_of_upper(name).c_str(), layers.get(),
             join_path(id, LayerDigests::kFile).c_str());
  }
  return definition.stacks;
}

Fd open_captures(const TaskRecord& record) {
  mkdirat(record.fd(), kCaptures, S_IRWXU);  // The next line reports a failure.
  return open_at(record.fd(), kCaptures, O_PATH | O_DIRECTORY);
}

Capture open_capture(const LayerStore& store, const Definition& definition, int captures,
                     const std::string& name, const Stack& stack) {
  return {store,
          {marks_of(definition.privileged, name), definition.privileged, stack.own,
           layer_user(definition.on_host, definition.privileged, name)},
          captures,
          name};
}

Layers update_capture(const TaskRecord& record, Capture capture, const Source& source, int captures,
                      const std::string& name) {
  if (Scan scan = capture.scan(source); scan.has_changes() || scan.is_worth_saving) {
    capture.update(source, std::move(scan), record.id());
    capture.save(captures, name);
  }
  return capture.layers();
}

// Gives `stacks` the squashed layers, and returns the ids of those that they had.
std::vector<std::string> squash_locked(const TaskRecord& record, Stacks& stacks) {
  const Fd captures = descend(record.fd(), kCaptures);
  const Definition definition = record.definition();
  const LayerStore store = record.layer_store();
  std::vector<std::string> replaced;
  for (auto& [name, stack] : stacks) {
    if (!captures || Capture::layers_in(captures.get(), name).size() <= kUsualDepth) continue;
    Capture capture = open_capture(store, definition, captures.get(), name, stack);
    std::ranges::copy(ids_of(capture.layers()), std::back_inserter(replaced));
    capture.replace_layers(squash(store, capture.layers(), beneath_own_layers(stack),
                                  marks_of(definition.privileged, name), record.id()));
    capture.save(captures.get(), name);
    stack.own = capture.layers();
  }
  return replaced;
}

std::vector<std::string> captured_layers(const TaskRecord& record) {
  std::vector<std::string> ids;
  const Fd captures = descend(record.fd(), kCaptures);
  for (const std::string& name :
       captures ? list_directory(captures.get()) : std::vector<std::string>())
    std::ranges::copy(ids_of(Capture::layers_in(captures.get(), name)), std::back_inserter(ids));
  return ids;
}

}  // namespace

bool is_image_stack(const std::string& name) {
  return name == kImageLayer || name == kUserMarkedImageLayer;
}

const char* image_stack_name(const Stacks& stacks) {
  return stacks.contains(kUserMarkedImageLayer) ? kUserMarkedImageLayer : kImageLayer;
}

Marks marks_of(bool privileged, const std::string& name) {
  return privileged && name != kUserMarkedImageLayer ? Marks::kTrusted : Marks::kUser;
}

Owner layer_user(Owner on_host, bool privileged, const std::string& name) {
  if (!privileged || !is_image_stack(name)) return on_host;
  return {on_host.uid - on_host.uid % kUnmappedIdCount,
          on_host.gid - on_host.gid % kUnmappedIdCount};
}

View view_of(const TaskRecord& record, int files, const std::string& name, HiddenPaths hidden) {
  return open_view(record, files, name, true, std::move(hidden));
}

View own_view_of(const TaskRecord& record, int files, const std::string& name) {
  return open_view(record, files, name, false, {});
}

View whole_view_of_image(const TaskRecord& record, int files) {
  return view_of(record, files, image_stack_name(record.definition().stacks), {});
}

View base_view_of(const TaskRecord& record, const Definition& definition, const std::string& name,
                  HiddenPaths hidden) {
  const Stack& stack = stack_named(record, definition, name);
  return {record.layer_store().open(stack.applied), record.layer_store().open(stack.latest_base()),
          marks_of(definition.privileged, name), std::move(hidden), record.access()};
}

Stacks freeze_upper_layers(const TaskRecord& record) {
  return freeze_locked(record, lock_stacks(record, LOCK_EX).get());
}

Fd lock_stacks(const TaskRecord& record, int operation) {
  Fd files = record.layers();
  lock_or_give_up(files.get(), operation, "a snapshot of task " + record.id(), {});
  return files;
}

Stacks capture_stacks(const TaskRecord& record, int files) {
  Definition definition = record.definition();
  const LayerStore store = record.layer_store();
  const Fd captures = open_captures(record);
  for (auto& [name, stack] : definition.stacks) {
    const Fd upper = descend(files, name);
    if (!upper || (is_empty_directory(upper.get()) && !status_at(captures.get(), name))) continue;
    stack.own = update_capture(record, open_capture(store, definition, captures.get(), name, stack),
                               {.directory = upper.get(), .is_upper = true}, captures.get(), name);
  }
  return definition.stacks;
}

Layers capture_loose_files(const TaskRecord& record, int files) {
  const Definition definition = record.definition();
  const LayerStore store = record.layer_store();
  const Fd captures = open_captures(record);
  Source source{.directory = files};
  bool has_loose_files = false;
  for (const std::string& name : list_directory(files)) {
    if (is_kept_file(name) && !definition.stacks.contains(name) && name != kConversationFile) {
      has_loose_files = true;
    } else {
      source.hidden[name] = Hide::kWhole;
    }
  }
  if (!has_loose_files) return {};
  return update_capture(record, open_capture(store, definition, captures.get(), kLooseCapture, {}),
                        source, captures.get(), kLooseCapture);
}

void squash_captures(const TaskRecord& record) {
  const Fd held = lock_stacks(record, LOCK_EX);
  Stacks stacks = record.definition().stacks;
  stacks[kLooseCapture] = {};
  // The latest turn lists every layer that this replaces, so none can be released.
  squash_locked(record, stacks);
}

Stacks stacks_to_resume(const TaskRecord& record) {
  const Fd held = lock_stacks(record, LOCK_EX);
  Stacks stacks = record.definition().stacks;
  for (const auto& [name, stack] : stacks)
    remove_tree(record.fd(), LayerDigests::file_of_upper(name));
  add_applied_layers(record, stacks);
  return stacks;
}

Stacks snapshot_stacks(const TaskRecord& record, int files, bool is_live,
                       const std::string& holder) {
  const Fd held = lock_stacks(record, LOCK_EX);
  Stacks stacks;
  if (record.turn()) {
    stacks = record.definition().stacks;
  } else if (is_live) {
    stacks = capture_stacks(record, files);
    release_unused(record, squash_locked(record, stacks));
  } else {
    stacks = freeze_locked(record, held.get());
    add_applied_layers(record, stacks);
  }
  record.layer_store().hold(ids_of(stacks), holder);
  return stacks;
}

void copy_loose_files(const TaskRecord& record, int files, int to) {
  if (record.turn()) return copy_loose_files_of_turn(record, files, to);
  const Stacks stacks = record.definition().stacks;
  copy_entries(files, to, [&](const std::string& name) {
    return is_kept_file(name) && !stacks.contains(name);
  });
  if (Baseline baseline(to); baseline.forget_applied()) baseline.save(to);  // `stacks` have them.
}

void copy_kept_files(int files, int to) {
  copy_entries(files, to, is_kept_file);
}

void remove_transient_files(int files) {
  for (const std::string& name : list_directory(files)) {
    if (!is_kept_file(name)) remove_tree(files, name);
  }
}

std::set<std::string> layers_used_by(const TaskRecord& record) {
  std::set<std::string> used = layers_of_turns(record);
  std::ranges::copy(captured_layers(record), std::inserter(used, used.end()));
  std::ranges::copy(applied_layers_of(record), std::inserter(used, used.end()));
  if (record.is_whole())
    std::ranges::copy(ids_of(record.definition().stacks), std::inserter(used, used.end()));
  return used;
}

void release_needless_holds(const TaskRecord& record) {
  const Fd held = lock_stacks(record, LOCK_EX);
  release_needless_holds_locked(record);
}

void release_needless_holds_locked(const TaskRecord& record) {
  const std::set<std::string> used = layers_used_by(record);
  record.layer_store().sweep([&](const std::string& id, const std::string& holder) {
    return holder != record.id() || used.contains(id);
  });
}

void tidy_stacks(const TaskRecord& record) {
  const Fd held = lock_stacks(record, LOCK_EX);
  std::vector<std::string> replaced = captured_layers(record);
  remove_tree(record.fd(), kCaptures);
  Definition definition = record.definition();
  for (auto& [name, stack] : definition.stacks) {
    if (stack.own.size() <= kUsualDepth) continue;
    std::ranges::copy(ids_of(stack.own), std::back_inserter(replaced));
    stack.own = squash(record.layer_store(), stack.own, beneath_own_layers(stack),
                       marks_of(definition.privileged, name), record.id());
    record.save_durably(definition);
  }
  release_unused(record, std::move(replaced));
}

}  // namespace stockade::store
