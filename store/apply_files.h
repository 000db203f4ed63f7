#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "store/store.h"

namespace stockade::store {

// The state directory's applies/ has what `undo` needs. It outlasts the tasks.
inline constexpr const char* kAppliesDirectory = "applies";

// Names the files of one apply. Each is called TASK-WORKSPACE-TIME, a dot and a suffix.
struct ApplyName {
  std::string task;
  std::string workspace;  // As key_of() returns it.
  int64_t time = 0;

  static std::string key_of(const std::string& workspace_path);
  static std::optional<ApplyName> parse(std::string_view file);
  std::string file(std::string_view suffix) const;

  bool operator==(const ApplyName&) const = default;
};

// Removes the files of each apply whose time `is_old`. Returns the bytes freed.
uint64_t remove_old_applies(const Store& store, const std::function<bool(int64_t time)>& is_old);

}  // namespace stockade::store
