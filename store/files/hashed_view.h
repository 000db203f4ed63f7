#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/changes.h"
#include "store/task_record.h"

namespace stockade::store {

// The digests of the files of one layer, kept in a file beside it. They only spare work: a file
// that cannot be read or written, or is damaged, counts as empty.
class LayerDigests {
 public:
  static constexpr const char* kFile = "digests";  // In a layer's directory.
  // In the directory of an ended task: the digests of its upper layer `name`.
  static std::string file_of_upper(const std::string& name) { return "digests-" + name; }

  LayerDigests(std::string path, const FileAccess& access)
      : path_(std::move(path)), access_(&access) {}
  static LayerDigests of_layer(const TaskRecord& record, const std::string& id);

  const std::string* find(const struct stat& file);
  void add(const struct stat& file, const std::string& digest);
  void save() const;  // Writes nothing if hashing the new files again would be as quick.

 private:
  void load();

  std::string path_;
  const FileAccess* access_;
  std::optional<std::map<std::string, std::string>> digests_;  // Read on first use.
  uint64_t new_bytes_ = 0;
};

// A view of layers that hashes each file at most once, over all the tasks that share them.
class HashedView {
 public:
  // `view` must be view_of() the stack `name`, or base_view_of() it.
  static HashedView of_task(const TaskRecord& record, const std::string& name, const Stack& stack,
                            View view);
  static HashedView of_base(const TaskRecord& record, const Stack& stack, View view);

  const View& view() const { return view_; }
  Content content_of(const std::optional<Node>& node);  // As Content::of().
  // Keeps the new digests. Those of the upper layer are kept only if the task has ended.
  void save(bool has_ended) const;

 private:
  explicit HashedView(View view) : view_(std::move(view)) {}
  void add_layers(const TaskRecord& record, const Layers& layers);

  View view_;
  std::vector<LayerDigests> digests_;  // One for each layer of the view.
  bool has_upper_ = false;
};

}  // namespace stockade::store
