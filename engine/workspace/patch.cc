#include "engine/workspace/patch.h"

#include <unistd.h>

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

// Git holds both versions of a file in memory, and the patch is held there too.
constexpr uint64_t kLargestPatchedFile = uint64_t{512} << 20;

void refuse_if_too_large(const Review& review, const Review::Item& item) {
  const std::optional<store::Node> old = review.base_view(item.change).find(item.change.path);
  if (item.change.size <= kLargestPatchedFile &&
      (!old || !old->is_file() ||
       static_cast<uint64_t>(old->status.st_size) <= kLargestPatchedFile))
    return;
  throw Error(format("{} is too large for a patch: the limit is {} MiB", item.path,
                     kLargestPatchedFile >> 20),
              "name the other paths, and take this one with stockade apply or stockade cp");
}

// Copies a file or a link to `path` beneath the directory `top`, with the caller's rights, and
// makes the directories on the way. Does nothing for any other kind of node.
void copy_out(const store::View& view, const store::Node& node, const std::string& top,
              const std::string& path, const Caller& caller) {
  if (!node.is_file() && !node.is_link()) return;
  Fd original;
  try {
    if (node.is_file()) original = view.open_file(node);
  } catch (const Error& error) {
    throw Error::from_errno(error.code(), "read " + path).with_cure("name the other paths");
  }
  const AsCaller as_caller(caller);
  Fd parent = open_at(AT_FDCWD, top, O_PATH | O_DIRECTORY);
  const std::string directory = parent_path(path);
  for (const std::string_view name : split(directory, '/')) {
    mkdirat(parent.get(), std::string(name).c_str(),
            0755);  // The next line reports a failure.
    parent = open_beneath(parent.get(), std::string(name), O_PATH | O_DIRECTORY);
  }
  if (node.is_link()) {
    check(symlinkat(store::View::link_target(node).c_str(), parent.get(), base_name(path).c_str()),
          "copy {}", path);
  } else {
    const Fd copy = open_at(parent.get(), base_name(path), O_WRONLY | O_CREAT | O_EXCL,
                            node.status.st_mode & S_IXUSR ? 0755 : 0644);
    copy_bytes(original.get(), copy.get());
  }
}

}  // namespace

// Git compares two scratch trees that hold only what changed.
std::string patch_of(const Review& review, const PatchOptions& options) {
  const store::Definition& definition = review.definition();
  std::vector<const Review::Item*> items;
  for (const Review::Item& item : review.items()) {
    if (!item.is_chosen || !Protection::repository_of_data(item.path).empty()) continue;
    if (options.includes && !options.includes(item)) continue;
    refuse_if_too_large(review, item);
    items.push_back(&item);
  }
  const ScratchDirectory scratch(review.context(), definition.caller);
  for (const char* side : {"a", "b"}) {
    const AsCaller as_caller(definition.caller);
    make_directories(join_path(scratch.path(), side), 0755);
  }
  for (const Review::Item* listed : items) {
    const Review::Item& item = *listed;
    const store::View& base = review.base_view(item.change);
    if (const std::optional<store::Node> old =
            item.change.found.exists() ? base.find(item.change.path) : std::nullopt) {
      copy_out(base, *old, scratch.path(), "a/" + item.path, definition.caller);
    }
    if (!item.change.wanted.exists()) continue;
    const store::View& task = review.view(item.change);
    const std::optional<store::Node> node = review.content_of(item);
    if (store::Content::of(task, node).digest != item.change.wanted.digest)
      throw tampering_error(item);
    copy_out(task, *node, scratch.path(), "b/" + item.path, definition.caller);
  }
  HostGit::Outcome git =
      review.git()
          .begin(scratch.path(),
                 {"diff", "--no-index", options.is_all_text ? "--text" : "--binary", "--no-prefix",
                  "--no-renames", "--no-ext-diff", "--no-textconv", "a", "b"},
                 {})
          .wait(SIZE_MAX);
  if (git.code > 1) throw git.failure("make the patch");
  return std::move(git.output);
}

}  // namespace stockade::engine
