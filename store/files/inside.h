#pragma once

#include <string>
#include <string_view>

#include "base/os/caller.h"
#include "base/os/fd.h"
#include "store/layers/view.h"

// Reads and writes single files of a task, by the paths that they have inside the task.
namespace stockade::store {

// Like View::find, but throws kNotFound with the code ENOENT. `shown` is the path for that error.
Node must_find(const View& view, const std::string& path, const std::string& shown);

// Under root, throws for what is in /proc.
void refuse_own_process(const Node& node, const std::string& name);

// A file's bytes, or if `is_listing`, a directory's entries as JSON.
struct Fetched {
  Fd bytes;
  bool is_listing;
};
// Throws if the path is missing or unreadable, or is a link or a special file.
Fetched fetch(const View& view, const std::string& path, const std::string& shown);

// Replaces the file at `path` with the rights of `user`, the task's user. `root` shows a running
// task's root. An existing file keeps its mode.
void put_file(const View& root, const Caller& user, const std::string& path,
              std::string_view bytes);

}  // namespace stockade::store
