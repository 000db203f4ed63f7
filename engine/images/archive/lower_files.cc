#include "engine/images/archive/lower_files.h"

#include "base/path.h"
#include "engine/images/links_in_root.h"
#include "store/image_changes.h"

namespace stockade::engine {

const LowerFiles::File* LowerFiles::find(const std::string& path) const {
  const auto found = files_.find(path);
  return found == files_.end() ? nullptr : &found->second;
}

std::string LowerFiles::resolve(const std::string& path, const std::string& layer) const {
  const std::string parent = follow_links(parent_path(path), [&](const std::string& step) {
    const File* file = find(step);
    return file && file->layer != layer ? file->target : "";
  });
  return join_path(parent, base_name(path));
}

void LowerFiles::erase_within(const std::string& directory, const std::string& spared_layer) {
  const std::string prefix = directory.empty() ? "" : directory + "/";
  for (auto next = files_.lower_bound(prefix);
       next != files_.end() && next->first.starts_with(prefix);)
    next = next->second.layer == spared_layer ? std::next(next) : files_.erase(next);
}

void LowerFiles::add(const std::string& path, File file) {
  const std::string name = base_name(path);
  if (name == store::kOpaqueName) return erase_within(parent_path(path), file.layer);
  if (name.starts_with(store::kWhiteoutPrefix)) {
    const std::string gone =
        join_path(parent_path(path), name.substr(store::kWhiteoutPrefix.size()));
    if (const File* old = find(gone); old && old->layer != file.layer) files_.erase(gone);
    return erase_within(gone, file.layer);
  }
  if (!S_ISDIR(file.status.st_mode)) erase_within(path, file.layer);
  files_[path] = std::move(file);
}

std::vector<std::string> LowerFiles::top_names_beneath(const std::string& layer) const {
  std::vector<std::string> names;
  for (const auto& [path, file] : files_) {
    const std::string top = path.substr(0, path.find('/'));
    if (file.layer != layer && (names.empty() || names.back() != top)) names.push_back(top);
  }
  return names;
}

}  // namespace stockade::engine
