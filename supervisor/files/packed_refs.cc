#include "supervisor/files/packed_refs.h"

#include "base/path.h"
#include "base/text.h"
#include "store/files/baseline.h"

namespace stockade::supervisor {
namespace {

// A line that begins with "^" belongs to the ref before it.
std::string without_kept_refs(std::string_view packed) {
  std::string text;
  bool is_kept = false;
  for (const std::string_view line : split(packed, '\n')) {
    if (!line.starts_with('^')) is_kept = line.find(" refs/stockade/") != std::string_view::npos;
    if (!is_kept) text.append(line) += '\n';
  }
  return text;
}

}  // namespace

void hide_packed_kept_refs(const std::vector<store::CopiedRoot>& roots,
                           const std::vector<int>& mounts, const Caller& user, int layers) {
  constexpr off_t kLargest = 256 << 20;
  for (size_t index = 0; index < roots.size(); ++index) {
    for (const auto& [hidden, extent] : roots[index].hidden) {
      if (!("/" + hidden).ends_with("/refs/stockade")) continue;
      const store::View view(duplicate(mounts.at(index)), user);
      const std::string directory = parent_path(parent_path(hidden));
      const std::string path = join_path(directory, "packed-refs");
      const std::optional<store::Node> file = view.find(path);
      if (!file || !file->is_file() || file->status.st_size > kLargest) continue;
      const std::string packed = read_all(view.open_file(*file).get(), kLargest);
      const std::string text = without_kept_refs(packed);
      if (text.size() >= packed.size()) continue;
      {
        const store::Node parent = view.find(directory).value();
        const AsCaller as_task(user);
        replace_file(parent.fd(), "packed-refs", text, file->status.st_mode & 0777);
      }
      // Otherwise retention would take the file for work of the task's.
      store::Baseline baseline(layers);
      baseline.note_carried(join_path(roots[index].source, path),
                            store::Content::of(view, view.find(path)));
      baseline.save(layers);
    }
  }
}

}  // namespace stockade::supervisor
