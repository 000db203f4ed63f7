#include "engine/git/scratch_repository.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

constexpr uint64_t kLargestPack = uint64_t{2} << 30;
constexpr uint64_t kMostCopiedBytes = uint64_t{8} << 30;
constexpr uint64_t kLeastFileCost = 4096;
constexpr const char* kLinkedDirectory = "worktrees/own";

bool is_folder_of_objects(const std::string& name) {
  return name == "pack" || (name.size() == 2 && from_hex(name));
}

// Git would trust a task's bitmaps and the like without checking them.
bool holds_objects(const std::string& folder, const std::string& name) {
  if (folder != "pack") return from_hex(folder + name).has_value();
  return name.ends_with(".pack") || name.ends_with(".idx");
}

std::string settings_for(const RepositoryFormat& format) {
  std::string text =
      "[user]\nname = Stockade\nemail = stockade@localhost\n"
      "[pack]\nuseBitmaps = false\nwriteReverseIndex = false\n"
      "[core]\nrepositoryFormatVersion = 1\nfsync = none\ncompression = 1\ncommitGraph = false\n"
      "multiPackIndex = false\nlogAllRefUpdates = false\n[extensions]\n";
  if (format.is_sha256) text += "objectFormat = sha256\n";
  if (format.has_reftable) text += "refStorage = reftable\n";
  return text;
}

}  // namespace

// With that setting, other commands would try to fetch what is missing.
Repository::Words allowing_promised(Repository::Words words) {
  words.insert(words.begin() + 1, "--missing=allow-promisor");
  words.insert(words.begin(), {"-c", "remote.origin.promisor=true"});
  return words;
}

std::string text_in(const store::View& view, const std::string& path) {
  const std::optional<store::Node> node = view.find(path);
  if (!node || !node->is_file() || node->status.st_size > static_cast<off_t>(kDefaultReadLimit))
    return {};
  return read_all(view.open_file(*node).get());
}

ScratchRepository::ScratchRepository(const HostGit& git, Caller caller,
                                     const std::string& directory, const RepositoryFormat& format,
                                     bool is_linked)
    : Repository(git, directory + "/tree",
                 join_path(directory + "/git", is_linked ? kLinkedDirectory : ""),
                 {.writable = {directory}}),
      caller_(std::move(caller)),
      format_(format),
      common_(directory + "/git") {
  {
    const AsCaller as_caller(caller_);
    for (const std::string& path :
         {work_tree(), git_directory(), common_ + "/refs", objects_directory() + "/pack"})
      make_directories(path, S_IRWXU);
  }
  append(common_ + "/config", settings_for(format));
  append(git_directory() + "/HEAD", "ref: refs/heads/none\n");
  if (is_linked) append(git_directory() + "/commondir", "../..\n");
}

void ScratchRepository::append(const std::string& path, std::string_view text) const {
  const AsCaller as_caller(caller_);
  make_directories(parent_path(path), S_IRWXU);
  write_all(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600).get(), text);
}

void ScratchRepository::copy_files(const store::View& view, const store::Node& node,
                                   const std::string& to, int depth) {
  check_depth(depth, to);
  if (node.is_directory()) {
    for (const std::string& name : view.names(node)) {
      if (const std::optional<store::Node> child = view.child(node, name))
        copy_files(view, *child, join_path(to, name), depth + 1);
    }
  }
  if (!node.is_file()) return;
  // Hard links cost a task nothing, and each is copied.
  copied_bytes_ += std::max<uint64_t>(node.status.st_size, kLeastFileCost);
  if (copied_bytes_ > kMostCopiedBytes)
    throw Error(format("its new files take more than {} GiB", kMostCopiedBytes >> 30));
  const Fd original = view.open_file(node);
  const AsCaller as_caller(caller_);
  make_directories(parent_path(to), S_IRWXU);
  const Fd copy = open_at(AT_FDCWD, to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  copy_bytes(original.get(), copy.get());
}

void ScratchRepository::copy_state(const store::View& view, const RepositoryPlace& place) {
  const auto copy = [&](const std::string& from, std::string_view name, const std::string& to) {
    if (const std::optional<store::Node> node = view.find(join_path(from, name)))
      copy_files(view, *node, join_path(to, name));
  };
  for (const std::string_view name : split(kCommonState, ' ')) copy(place.common, name, common_);
  for (const std::string_view name : split(kOwnState, ' ')) copy(place.own, name, git_directory());
  for (const std::string& name : view.names(view.find(place.own).value())) {
    if (name.starts_with("sharedindex.")) copy(place.own, name, git_directory());
  }
}

void ScratchRepository::add_objects(const store::View& view, const RepositoryPlace& place,
                                    const store::View* other) {
  const std::string objects = join_path(place.common, "objects");
  const std::optional<store::Node> top = view.find(objects);
  if (!top || !top->is_directory()) return;
  const std::set<std::string> folders = view.names(*top);
  for (const store::Node::Part& part : top->parts) {
    if (!view.is_own(part)) link_objects(part, folders);
  }
  for (const std::string& folder : view.own_names(*top)) {
    const auto node = is_folder_of_objects(folder) ? view.child(*top, folder) : std::nullopt;
    if (!node || !node->is_directory()) continue;
    const auto known = other ? other->find(join_path(objects, folder)) : std::nullopt;
    for (const std::string& name : view.own_names(*node)) {
      if (!holds_objects(folder, name) ||
          (known && known->is_directory() && other->child(*known, name)))
        continue;
      if (const std::optional<store::Node> file = view.child(*node, name); file && file->is_file())
        copy_files(view, *file, format("{}/{}/{}", objects_directory(), folder, name));
    }
  }
}

// Only a descriptor may lead to a layer. Git resolves the path of an alternate, but not the links
// in one.
void ScratchRepository::link_objects(const store::Node::Part& part,
                                     const std::set<std::string>& names) {
  const int layer = layers_.emplace_back(duplicate(part.fd.get())).get();
  inherit(layer);
  const std::string directory = format("{}/layer-{}", common_, layers_.size());
  const AsCaller as_caller(caller_);
  const Fd links = make_directory(AT_FDCWD, directory, S_IRWXU);
  for (const std::string& name : names) {
    if (!is_folder_of_objects(name)) continue;
    check(symlinkat(join_path(proc_path(layer), name).c_str(), links.get(), name.c_str()),
          "link to the base's objects");
  }
  borrow_objects(directory);
}

void ScratchRepository::borrow_objects(const std::string& objects) const {
  append(objects_directory() + "/info/alternates", quoted_for_import(objects) + "\n");
}

void ScratchRepository::borrow_objects(const ScratchRepository& other) {
  for (const Fd& layer : other.layers_) inherit(layer.get());
  borrow_objects(other.objects_directory());
}

void ScratchRepository::add_shallow_commits(std::string_view lines) const {
  if (!lines.empty()) append(common_ + "/shallow", lines);
}

void ScratchRepository::set_attributes(const std::string& directory, std::string_view text) const {
  append(join_path(join_path(work_tree(), directory), ".gitattributes"), text);
}

void ScratchRepository::send_objects(const std::set<std::string>& wanted,
                                     const std::set<std::string>& known,
                                     const Repository& target) const {
  if (wanted.empty()) return;
  const Fd pack = [&] {
    const AsCaller as_caller(caller_);
    return open_at(AT_FDCWD, common_ + "/outgoing", O_RDWR | O_CREAT | O_TRUNC, 0600);
  }();
  Words words = {"pack-objects", "-q", "--revs", "--stdout", "--window=0", "--delta-base-offset"};
  if (format_.is_partial) words = allowing_promised(words);
  const auto make_pack = [&](const std::set<std::string>& from,
                             const std::set<std::string>& until) {
    return try_run(words, sealed_file("revisions", revisions_text(from, until)).get(), pack.get());
  };
  HostGit::Outcome packed = make_pack(format_.is_partial ? present_among(wanted) : wanted, known);
  // The target may have a ref whose object is lost.
  if (packed.code != 0 && status_of(pack.get()).st_size == 0)
    packed = make_pack(format_.is_partial ? present_among(wanted) : wanted, present_among(known));
  if (packed.code != 0) throw packed.failure("pack the new objects");

  constexpr off_t kCountAt = 8;
  uint32_t count = 0;
  check(pread(pack.get(), &count, sizeof count, kCountAt), "read a pack");
  if (count == 0) return;
  check(lseek(pack.get(), 0, SEEK_SET), "rewind a pack");
  // Only --strict also makes sure that every object which these name is there.
  const HostGit::Outcome taken =
      target.try_run({"-c", "core.fsync=none", "index-pack", "--stdin",
                      format("--max-input-size={}", kLargestPack),
                      format_.is_partial ? "--fsck-objects" : "--strict"},
                     pack.get());
  if (taken.code != 0) throw taken.failure("accept the new objects");
}

}  // namespace stockade::engine
