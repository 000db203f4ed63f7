#include "supervisor/files/hidden_in_index.h"

#include <array>
#include <climits>
#include <map>

#include "base/error.h"
#include "base/os/unprivileged.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/git_index.h"
#include "store/layers/view.h"

namespace stockade::supervisor {
namespace {

using IndexFiles = std::map<std::string, std::string>;  // The bytes of each, by its name.

std::set<size_t> hidden_entries(const store::GitIndex& index, const HiddenPaths& hidden) {
  std::set<size_t> entries;
  index.for_each([&](size_t entry, const std::string& path) {
    if (!path.empty() && is_hidden(hidden, path)) entries.insert(entry);
  });
  return entries;
}

// Returns "" if no entry of that file needs the mark.
std::string with_hidden_marked(const IndexFiles& files, const std::string& name,
                               const HiddenPaths& hidden) {
  std::optional<store::GitIndex> index = store::GitIndex::parse(files.at(name));
  if (!index) return {};
  std::set<size_t> entries = hidden_entries(*index, hidden);
  if (const auto split = index->split(); split && files.contains(split->file)) {
    const auto shared = store::GitIndex::parse(files.at(split->file));
    const std::set<size_t> in_shared =
        shared ? hidden_entries(*shared, hidden) : std::set<size_t>();
    for (size_t entry = 0; entry < split->replaced.size(); ++entry) {
      if (in_shared.contains(split->replaced[entry])) entries.insert(entry);
    }
  }
  bool is_changed = false;
  for (const size_t entry : entries) is_changed = index->assume_unchanged(entry) || is_changed;
  if (!is_changed) return {};
  // A split index names its second file by the checksum, so that must stay.
  return name == "index" ? index->finish() : index->bytes();
}

class IndexMarker {
 public:
  IndexMarker(const std::vector<store::CopiedRoot>& roots, const std::vector<int>& mounts,
              const Caller& user, const Caller& caller)
      : roots_(roots), user_(user), caller_(caller) {
    for (const int mount : mounts) views_.emplace_back(duplicate(mount), user);
  }

  void run() {
    std::set<std::pair<size_t, std::string>> directories;
    for (size_t root = 0; root < roots_.size(); ++root) {
      for (const auto& [path, extent] : roots_[root].hidden) {
        if (roots_[root].is_repository || ("/" + path).find("/.git/") != std::string::npos)
          continue;
        for (std::string above = path; directories.emplace(root, above).second;)
          above = parent_path(above);
      }
    }
    for (const auto& [root, directory] : directories) {
      try {
        if (const std::optional<store::Node> git = views_[root].find(join_path(directory, ".git")))
          mark_working_tree(root, directory, *git);
      } catch (const Error& error) {
        if (error.code() != EACCES) throw;  // Nor can git use that index.
      }
    }
  }

 private:
  void mark_working_tree(size_t root, const std::string& directory, const store::Node& git) const {
    constexpr std::string_view kLead = "gitdir: ";
    const std::string top = join_path(roots_[root].source, directory);
    std::string own = join_path(top, ".git");
    if (git.is_file() && git.status.st_size <= PATH_MAX) {
      const std::string pointer = read_all(views_[root].open_file(git).get());
      if (pointer.starts_with(kLead))
        own = normal_path(join_path(top, trim(pointer.substr(kLead.size()))));
    }
    for (size_t holder = 0; holder < roots_.size(); ++holder) {
      const std::optional<std::string> path = path_within(own, roots_[holder].source);
      const std::optional<store::Node> node = path ? views_[holder].find(*path) : std::nullopt;
      if (node && node->is_directory())
        mark_index(views_[holder], *node, hidden_within(roots_[root].hidden, directory));
    }
  }

  // Git judges entries by the index's own mtime, so that is kept.
  void mark_index(const store::View& view, const store::Node& directory,
                  const HiddenPaths& hidden) const {
    size_t budget = store::GitIndex::kLargest;
    IndexFiles files;
    for (const std::string& name : view.names(directory)) {
      const auto file = name == "index" || name.starts_with("sharedindex.")
                            ? view.child(directory, name)
                            : std::nullopt;
      if (!file || !file->is_file() || std::cmp_greater(file->status.st_size, budget)) continue;
      budget -= (files[name] = read_all(view.open_file(*file).get(), budget)).size();
    }
    for (const auto& file : files) {
      const std::string& name = file.first;
      const std::string marked = run_unprivileged(
          caller_, {}, file.second.size(), [&] { return with_hidden_marked(files, name, hidden); });
      if (marked.empty()) continue;
      const struct stat status = view.child(directory, name).value().status;
      const AsCaller as_task(user_);
      replace_file(directory.fd(), name, marked, status.st_mode & 0777);
      const std::array times = {status.st_atim, status.st_mtim};
      check(utimensat(directory.fd(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
            "date git's index");
    }
  }

  const std::vector<store::CopiedRoot>& roots_;
  const Caller& user_;
  const Caller& caller_;
  std::vector<store::View> views_;
};

}  // namespace

void mark_hidden_files_in_indexes(const std::vector<store::CopiedRoot>& roots,
                                  const std::vector<int>& mounts, const Caller& user,
                                  const Caller& caller) {
  IndexMarker(roots, mounts, user, caller).run();
}

}  // namespace stockade::supervisor
