#include "store/files/inside.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/error.h"
#include "base/json.h"
#include "base/path.h"

namespace stockade::store {
namespace {

const char* kind_of(const Node& node) {
  if (node.is_link()) return "link";
  return node.is_file() ? "file" : node.is_directory() ? "directory" : "special";
}

}  // namespace

Node must_find(const View& view, const std::string& path, const std::string& shown) {
  if (std::optional<Node> node = view.find(path)) return std::move(*node);
  throw Error(ErrorKind::kNotFound, format("there is no {}, or a link is on the way to it", shown),
              "check the path", ENOENT);
}

// Whatever its ids, a process may read much of itself in /proc, and this one may be root.
void refuse_own_process(const Node& node, const std::string& name) {
  struct statfs system{};
  if (getuid() == 0 && !node.parts.empty() && fstatfs(node.fd(), &system) == 0 &&
      system.f_type == PROC_SUPER_MAGIC)
    throw Error(format("{} is in /proc", name), "copy it to a file first");
}

Fetched fetch(const View& view, const std::string& path, const std::string& shown) {
  const Node node = must_find(view, path, shown);
  refuse_own_process(node, shown);
  try {
    if (node.is_file()) return {view.open_file(node), false};
  } catch (const Error& error) {
    throw Error::from_errno(error.code(), "read " + shown)
        .with_cure("name a file that the task may read");
  }
  if (!node.is_directory())
    throw Error("it is a link or a special file", "name a file or a directory");
  Value entries = Value::Array{};
  for (const std::string& name : view.names(node)) {
    if (const std::optional<Node> child = view.child(node, name))
      entries.push(
          Object{{"name", name}, {"type", kind_of(*child)}, {"size", child->status.st_size}});
  }
  return {sealed_file("entries", to_json(Object{{"entries", std::move(entries)}}) + "\n"), true};
}

void put_file(const View& root, const Caller& user, const std::string& path,
              std::string_view bytes) {
  const Node parent = must_find(root, parent_path(path), parent_path(path));
  const std::optional<Node> old =
      parent.is_directory() ? root.child(parent, base_name(path)) : std::nullopt;
  try {
    const AsCaller as_task(user);
    replace_file(parent.fd(), base_name(path), bytes,
                 old && old->is_file() ? old->status.st_mode & 0777 : 0644);
  } catch (const Error& error) {
    throw Error::from_errno(error.code(), "write " + path)
        .with_cure("name a file that the task may write");
  }
}

}  // namespace stockade::store
