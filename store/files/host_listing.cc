#include "store/files/host_listing.h"

#include <deque>

#include "base/error.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

// Returns an entry for each name in one directory, and adds the subdirectories to `queue`.
std::string note_directory(const CopiedRoot& root, int top, const std::string& path,
                           std::deque<std::string>& queue) {
  std::string entries;
  try {
    const Fd directory = open_beneath(top, path, O_PATH | O_DIRECTORY);
    for (const std::string& name : list_directory(directory.get())) {
      const std::string child = join_path(path, name);
      if (is_hidden(root.hidden, child)) continue;
      entries += join_path(root.layer, child) + '\0';
      const std::optional<struct stat> status = status_at(directory.get(), name);
      if (status && S_ISDIR(status->st_mode) && name != ".git") queue.push_back(child);
    }
  } catch (const Error&) {
    return entries;  // The directory is unreadable, a mount point, or gone.
  }
  return entries;
}

}  // namespace

void HostListing::take(const std::vector<CopiedRoot>& roots, const Caller& caller, int layers,
                       uint64_t most_bytes) {
  const Fd file = open_at(layers, kFile, O_WRONLY | O_CREAT | O_APPEND, 0600);
  uint64_t size = status_of(file.get()).st_size;
  const AsCaller as_caller(caller);
  for (const CopiedRoot& root : roots) {
    if (root.is_real_copy || root.is_repository) continue;
    const Fd top = open_real_directory(root.source);
    for (std::deque<std::string> queue = {""}; !queue.empty(); queue.pop_front()) {
      const std::string entries = note_directory(root, top.get(), queue.front(), queue);
      size += entries.size();
      if (size > most_bytes) return;
      write_all(file.get(), entries);
    }
  }
}

bool HostListing::has(const CopiedRoot& root, const std::string& path) {
  if (!paths_) {
    const std::string text = access_.read_if_present(layers_, kFile).value_or("");
    const std::vector<std::string_view> entries = split(text, '\0');
    paths_.emplace(entries.begin(), entries.end());
  }
  return paths_->contains(join_path(root.layer, path));
}

}  // namespace stockade::store
