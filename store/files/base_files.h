#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/layers/view.h"
#include "store/task_record.h"

namespace stockade::store {

// A task's roots as they were on the host when the task began, with what earlier runs applied. It
// finds files by their host paths, and never looks at the host.
class BaseFiles {
 public:
  // `definition` must outlive this object.
  BaseFiles(const TaskRecord& record, const Definition& definition);

  // Returns whether a path lies in a root, and was not hidden or covered by another grant.
  static bool covers(const Definition& definition, const std::string& host_path);

  const View& view(size_t root) const { return views_.at(root); }

  // These follow no link. They return nothing for a path that is missing or is not covered.
  std::optional<Node> find(const std::string& host_path) const;
  std::vector<std::string> names_in(const std::string& host_path) const;
  Fd open(const std::string& host_path) const;           // A regular file.
  std::string read(const std::string& host_path) const;  // A small regular file.

  // Returns the path with the base's links followed.
  std::string resolve(std::string host_path) const;

 private:
  const Definition& definition_;
  std::vector<View> views_;
};

}  // namespace stockade::store
