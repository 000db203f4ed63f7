#include "store/files/index_lookup.h"

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/git_index.h"

namespace stockade::store {
namespace {

// A file as git last saw it. Git trusts no mtime that is as late as the index's own.
struct IndexedFile {
  static constexpr int64_t kUntrusted = -1;

  std::string_view path;  // Relative to the workspace.
  uint32_t size;
  int64_t mtime;
};
using VisitIndexed = std::function<void(const IndexedFile&)>;

// `names` are those in git's directory. A split index has most of its entries in a second file.
void for_each_indexed(const Definition& definition, const GitContext& context,
                      const std::vector<std::string>& names,
                      const std::function<Fd(const std::string& path)>& open,
                      const VisitIndexed& visit) {
  std::string prefix = path_within(definition.workspace_source, context.top).value();
  if (!prefix.empty()) prefix += '/';
  size_t budget = GitIndex::kLargest;
  for (const std::string& name : names) {
    if (name != "index" && !name.starts_with("sharedindex.")) continue;
    const Fd file = open(join_path(context.directories.own, name));
    if (!file) continue;
    const struct stat status = status_of(file.get());
    if (std::cmp_greater(status.st_size, budget)) continue;
    budget -= status.st_size;
    const std::optional<GitIndex> index = GitIndex::parse(read_all(file.get(), GitIndex::kLargest));
    if (!index) continue;
    index->for_each([&](size_t entry, std::string_view path) {
      if (!path.starts_with(prefix)) return;
      const GitIndex::Status seen = index->status(entry);
      const int64_t mtime = int64_t{seen.mtime} * kNanosecondsPerSecond + seen.mtime_nanoseconds;
      visit({path.substr(prefix.size()), seen.size,
             mtime < nanoseconds_of(status.st_mtim) ? mtime : IndexedFile::kUntrusted});
    });
  }
}

// Each entry is "SIZE MTIME PATH" and a null byte.
void for_each_listed(std::string_view list, const VisitIndexed& visit) {
  for (std::string_view entry : split(list, '\0')) {
    const auto take_number = [&] {
      const std::string_view digits = entry.substr(0, entry.find(' '));
      entry.remove_prefix(std::min(digits.size() + 1, entry.size()));
      return parse_number<int64_t>(digits).value_or(IndexedFile::kUntrusted);
    };
    const auto size = static_cast<uint32_t>(take_number());
    const int64_t mtime = take_number();
    visit({entry, size, mtime});
  }
}

bool base_has_index(const Definition& definition, const GitContext& context) {
  return BaseFiles::covers(definition, join_path(context.directories.own, "index"));
}

}  // namespace

std::string list_tracked_on_host(const Definition& definition, const GitContext& context,
                                 const std::function<Fd(const std::string& path)>& open) {
  if (context.top.empty() || base_has_index(definition, context)) return {};
  std::vector<std::string> names;
  for (HostTree::Name& file :
       HostTree().list(context.directories.own).value_or(std::vector<HostTree::Name>()))
    names.push_back(std::move(file.name));
  std::ranges::sort(names);
  std::string list;
  for_each_indexed(definition, context, names, open, [&](const IndexedFile& file) {
    // Version 4 shares prefixes, so its paths can take far more room than the index does.
    if (list.size() >= GitIndex::kLargest) return;
    list += format("{} {} {}", file.size, file.mtime, file.path);
    list += '\0';
  });
  return list;
}

void look_up_in_index(Changes& changes, const TaskRecord& record, const Definition& definition,
                      const GitContext& context, const BaseFiles& base) {
  std::map<std::string, Change*, std::less<>> wanted;
  for (Change& change : changes) {
    const auto path = path_within(join_path(definition.roots.at(change.root).source, change.path),
                                  definition.workspace_source);
    if (path && change.found.exists()) wanted[*path] = &change;
  }
  if (context.top.empty() || wanted.empty()) return;
  const auto look_up = [&](const IndexedFile& seen) {
    const auto found = wanted.find(seen.path);
    if (found == wanted.end()) return;
    Change& change = *found->second;
    const std::optional<Node> file = base.view(change.root).find(change.path);
    const bool is_same = file && seen.mtime != IndexedFile::kUntrusted &&
                         static_cast<uint32_t>(file->status.st_size) == seen.size &&
                         nanoseconds_of(file->status.st_mtim) == seen.mtime;
    change.in_index = std::max(change.in_index, is_same ? InIndex::kWithContent : InIndex::kByName);
  };
  if (const auto list = record.access().read_if_present(record.fd(), kTrackedList, SIZE_MAX)) {
    for_each_listed(*list, look_up);
  } else {
    for_each_indexed(definition, context, base.names_in(context.directories.own),
                     std::bind_front(&BaseFiles::open, &base), look_up);
  }
}

}  // namespace stockade::store
