#include "store/files/view.h"

#include "base/error.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {

View::View(Fd tree, Caller reader, const FileAccess& access)
    : access_(&access), upper_(std::move(tree)), upper_reader_(std::move(reader)) {}

View::View(Fd upper, Fd lower, HiddenPaths hidden, Caller caller, bool privileged,
           const FileAccess& access)
    : access_(&access),
      upper_(std::move(upper)),
      lower_(std::move(lower)),
      hidden_(std::move(hidden)),
      lower_reader_(std::move(caller)),
      mark_prefix_(privileged ? "trusted.overlay." : "user.overlay.") {}

Node View::root() const {
  return {upper_ ? duplicate(upper_.get()) : Fd(), lower_ ? duplicate(lower_.get()) : Fd(), "",
          status_of((upper_ ? upper_ : lower_).get())};
}

std::optional<std::string> View::mark(const Node& node, const char* name) const {
  if (mark_prefix_.empty() || !node.upper || !(node.is_directory() || node.is_file()))
    return std::nullopt;
  return access_->read_xattr(node.upper.get(), mark_prefix_ + name);
}

Fd View::open_entry(const Fd& directory, const std::string& name) const {
  return directory ? access_->open_if_present(directory.get(), name, O_PATH | O_NOFOLLOW) : Fd();
}

void View::find_lower(Node& node, const Node& directory, const std::string& name) const {
  if (!lower_ || (node.upper && (!node.is_directory() || mark(node, "opaque") == "y"))) return;
  const std::string redirect = mark(node, "redirect").value_or(name);
  const bool is_absolute = redirect.starts_with('/');
  if (!is_absolute && !directory.lower) return;
  node.lower_path = is_absolute ? redirect.substr(1) : join_path(directory.lower_path, redirect);
  if (is_hidden(hidden_, node.lower_path)) return;
  if (node.upper) {
    node.lower = access_->descend((is_absolute ? lower_ : directory.lower).get(), redirect);
    return;
  }
  node.lower = open_entry(directory.lower, name);
  if (node.lower) node.status = status_of(node.lower.get());
}

std::optional<Node> View::child(const Node& directory, const std::string& name) const {
  Node node;
  {
    const AsCaller as_reader(upper_reader_);
    node.upper = open_entry(directory.upper, name);
  }
  if (node.upper) {
    node.status = status_of(node.upper.get());
    const bool is_whiteout = S_ISCHR(node.status.st_mode) && node.status.st_rdev == 0;
    if (is_whiteout) return std::nullopt;
  }
  find_lower(node, directory, name);
  if (!node.upper && !node.lower) return std::nullopt;
  return node;
}

std::optional<Node> View::find(std::string_view path) const {
  std::optional<Node> node = root();
  for (const std::string_view name : split(path, '/')) {
    if (!node || !node->is_directory() || name == "..") return std::nullopt;
    node = child(*node, std::string(name));
  }
  return node;
}

std::set<std::string> View::upper_names(const Node& directory) const {
  if (!directory.upper) return {};
  const AsCaller as_reader(upper_reader_);
  const std::vector<std::string> names = access_->list_directory(directory.upper.get());
  return {names.begin(), names.end()};
}

std::set<std::string> View::names(const Node& directory) const {
  std::set<std::string> all = upper_names(directory);
  if (!directory.lower) return all;
  const AsCaller as_reader(lower_reader_);
  for (std::string& name : access_->list_directory(directory.lower.get()))
    all.insert(std::move(name));
  return all;
}

Fd View::open_file(const Node& file) const {
  if (!file.is_file()) throw Error("it is not a regular file");
  if (file.upper && is_withheld(file.upper.get()))
    throw Error(ErrorKind::kForbidden,
                "the task's changes hold a file of another user's that the task may not read",
                "have the task leave it where it is", EACCES);
  const AsCaller as_reader(file.upper ? upper_reader_ : lower_reader_);
  return access_->open_at(AT_FDCWD, proc_path((file.upper ? file.upper : file.lower).get()),
                          O_RDONLY);
}

std::string View::link_target(const Node& link) {
  return read_link((link.upper ? link.upper : link.lower).get(), "");
}

}  // namespace stockade::store
