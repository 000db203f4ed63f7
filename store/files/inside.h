#pragma once

#include "base/os/channel.h"
#include "store/files/view.h"

// Single files of a task, by the paths that the task knows them by.
namespace stockade::store {

// A live task's root, with the task's own rights.
struct Inside {
  View view;
  Caller user;
};
Inside enter(Channel& supervisor, const std::string& path, bool inward);

Node must_find(const View& view, const std::string& path, const std::string& shown);

// A file's bytes, or a directory's entries as JSON.
struct Fetched {
  Fd bytes;
  bool is_listing;
};
Fetched fetch(const View& view, const std::string& path, const std::string& shown);

// Replaces the file at `path` with the rights of `user`, the task's user. `root` shows a running
// task's root. An existing file keeps its mode.
void put_file(const View& root, const Caller& user, const std::string& path,
              std::string_view bytes);

void put_inside(Channel& supervisor, const std::string& path, std::string_view bytes);

}  // namespace stockade::store
