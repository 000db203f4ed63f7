#include "store/apply_files.h"

#include "base/digest.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {

std::string ApplyName::key_of(const std::string& workspace_path) {
  return sha256_hex(workspace_path).substr(0, 16);
}

std::optional<ApplyName> ApplyName::parse(std::string_view file) {
  const std::vector<std::string_view> words = split(file.substr(0, file.find('.')), '-');
  const auto time = words.size() == 3 ? parse_number<int64_t>(words[2]) : std::nullopt;
  if (!time) return std::nullopt;
  return ApplyName{std::string(words[0]), std::string(words[1]), *time};
}

std::string ApplyName::file(std::string_view suffix) const {
  return format("{}-{}-{}.{}", task, workspace, time, suffix);
}

uint64_t remove_old_applies(const Store& store, const std::function<bool(int64_t time)>& is_old) {
  const Fd directory =
      open_if_present(AT_FDCWD, join_path(store.path(), kAppliesDirectory), O_PATH | O_DIRECTORY);
  if (!directory) return 0;
  uint64_t bytes = 0;
  for (const std::string& file : list_directory(directory.get())) {
    const std::optional<ApplyName> name = ApplyName::parse(file);
    const auto status =
        name && is_old(name->time) ? status_at(directory.get(), file) : std::nullopt;
    if (!status) continue;
    remove_tree(directory.get(), file);
    bytes += status->st_blocks * S_BLKSIZE;
  }
  return bytes;
}

}  // namespace stockade::store
