#include "engine/git/repository_files.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

class StateFileComparer {
 public:
  StateFileComparer(const std::string& directory, const Caller& caller, const store::View& view,
                    std::string place, std::map<std::string, store::Merge::Write>& writes)
      : copy_(open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY), caller),
        view_(view),
        place_(std::move(place)),
        writes_(writes) {}

  void compare(const std::string& path) {
    const std::optional<store::Node> now = copy_.find(path);
    const std::optional<store::Node> before = view_.find(join_path(place_, path));
    std::set<std::string> names;
    if (now && now->is_directory()) names = copy_.names(*now);
    if (before && before->is_directory()) names.merge(view_.names(*before));
    for (const std::string& name : names) compare(join_path(path, name));
    if (!(now && now->is_file()) && !(before && before->is_file())) return;
    store::Merge::Write write{store::Content::of(view_, before)};
    if (now && now->is_file()) {
      write.bytes = read_all(copy_.open_file(*now).get(), SIZE_MAX);
      write.after = {store::Content::Type::kFile,
                     before && before->is_file() ? write.before.mode : 0644,
                     sha256_hex(write.bytes)};
    }
    if (write.after != write.before) writes_[join_path(place_, path)] = std::move(write);
  }

  // Such files are named by their content, and are never removed.
  void add_new(const std::string& directory, std::string_view prefix) {
    for (const std::string& name : copy_.names(copy_.find(directory).value())) {
      const std::string path = join_path(directory, name);
      if (name.starts_with(prefix) && !view_.find(join_path(place_, path))) compare(path);
    }
  }

 private:
  const store::View copy_;
  const store::View& view_;
  std::string place_;
  std::map<std::string, store::Merge::Write>& writes_;
};

}  // namespace

std::map<std::string, store::Merge::Write> files_changed_in(const ScratchRepository& copy,
                                                            const Caller& caller,
                                                            const store::View& view,
                                                            const RepositoryPlace& place) {
  std::map<std::string, store::Merge::Write> writes;
  StateFileComparer common(copy.common_directory(), caller, view, place.common, writes);
  for (const std::string_view name : split(ScratchRepository::kCommonState, ' '))
    common.compare(std::string(name));
  common.add_new("objects/pack", "pack-");
  StateFileComparer own(copy.git_directory(), caller, view, place.own, writes);
  for (const std::string_view name : split(ScratchRepository::kOwnState, ' '))
    own.compare(std::string(name));
  own.add_new("", "sharedindex.");
  return writes;
}

}  // namespace stockade::engine
