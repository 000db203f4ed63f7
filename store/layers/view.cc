#include "store/layers/view.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {

std::string mark_name(Marks marks, std::string_view mark) {
  return format("{}.overlay.{}", marks == Marks::kTrusted ? "trusted" : "user", mark);
}

bool is_whiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

View::View(Fd tree, Caller reader, const FileAccess& access)
    : access_(&access), own_count_(1), reader_(std::move(reader)) {
  layers_.push_back(std::move(tree));
}

View::View(std::vector<Fd> own, std::vector<Fd> base, Marks marks, HiddenPaths hidden,
           const FileAccess& access)
    : access_(&access),
      layers_(std::move(own)),
      own_count_(layers_.size()),
      marks_(marks),
      hidden_(std::move(hidden)) {
  std::ranges::move(base, std::back_inserter(layers_));
}

bool View::has_layers() const {
  return std::ranges::any_of(layers_, [](const Fd& layer) { return static_cast<bool>(layer); });
}

Node View::root_from(size_t first_layer) const {
  Node node{.base_path = ""};
  for (size_t layer = first_layer; layer < layers_.size(); ++layer) {
    if (layers_[layer]) node.parts.push_back({duplicate(layers_[layer].get()), layer});
  }
  if (node.parts.empty()) {
    node.status.st_mode = S_IFDIR | S_IRWXU;
    return node;
  }
  node.status = status_of(node.fd());
  node.is_own = node.parts.front().layer < own_count_;
  return node;
}

std::optional<std::string> View::mark(int fd, const char* name) const {
  if (marks_ == Marks::kNone) return std::nullopt;
  return access_->read_xattr(fd, mark_name(marks_, name));
}

bool View::was_copied_up(const Node& node) const {
  return node.is_own && (node.is_directory() || node.is_file()) && mark(node.fd(), "origin");
}

// Looks through the layers as the kernel does. The result has no parts if the name is missing.
Node View::look_up(const Node& directory, const std::string& name) const {
  const auto in_base = [&](const std::string& leaf) {
    return directory.base_path ? std::optional(join_path(*directory.base_path, leaf))
                               : std::nullopt;
  };
  Node node{.base_path = in_base(name)};
  std::string wanted = name;
  for (const auto& [parent, layer] : directory.parts) {
    const bool is_own = layer < own_count_;
    if (!is_own && is_hidden(hidden_, node.base_path.value_or(""))) break;
    Fd entry = access_->open_if_present(parent.get(), wanted, O_PATH | O_NOFOLLOW);
    if (!entry) continue;
    const struct stat status = status_of(entry.get());
    const bool is_directory = S_ISDIR(status.st_mode);
    if (node.parts.empty()) {
      node.status = status;
      node.is_own = is_own;
    }
    if (is_directory || (node.parts.empty() && !is_whiteout(status)))
      node.parts.push_back({std::move(entry), layer});
    if (!is_own && layer == directory.parts.back().layer) break;
    if (!is_directory || mark(node.parts.back().fd.get(), "opaque") == "y") {
      if (is_own) node.base_path.reset();
      break;
    }
    if (!is_own || marks_ != Marks::kTrusted) continue;  // Only root's overlays rename directories.
    const std::optional<std::string> redirect = mark(node.parts.back().fd.get(), "redirect");
    if (!redirect) continue;
    if (redirect->starts_with('/')) {
      follow_redirect(node, *redirect);
      break;
    }
    wanted = *redirect;
    node.base_path = in_base(wanted);
  }
  return node;
}

// Adds to `node` the directory that the layers beneath its last part have at `path`.
void View::follow_redirect(Node& node, std::string_view path) const {
  Node rest = root_from(node.parts.back().layer + 1);
  for (const std::string_view name : split(path, '/')) {
    rest = look_up(rest, std::string(name));
    if (!rest.is_directory()) rest.parts.clear();
  }
  std::ranges::move(rest.parts, std::back_inserter(node.parts));
  node.base_path = std::move(rest.base_path);
}

std::optional<Node> View::child(const Node& directory, const std::string& name) const {
  const AsCaller as_reader(reader_);
  Node node = look_up(directory, name);
  return node.parts.empty() ? std::nullopt : std::optional(std::move(node));
}

std::optional<Node> View::find(std::string_view path) const {
  std::optional<Node> node = root();
  for (const std::string_view name : split(path, '/')) {
    if (!node || !node->is_directory() || name == "..") return std::nullopt;
    node = child(*node, std::string(name));
  }
  return node;
}

std::set<std::string> View::names_above(const Node& directory, size_t layer) const {
  const AsCaller as_reader(reader_);
  std::set<std::string> all;
  for (const Node::Part& part : directory.parts) {
    if (part.layer >= layer) break;
    for (std::string& name : access_->list_directory(part.fd.get())) all.insert(std::move(name));
  }
  return all;
}

std::set<std::string> View::own_names(const Node& directory) const {
  return names_above(directory, own_count_);
}

std::set<std::string> View::names(const Node& directory) const {
  return names_above(directory, layers_.size());
}

Fd View::open_file(const Node& file) const {
  if (!file.is_file()) throw Error("it is not a regular file");
  if (is_withheld(file.fd()))
    throw Error(ErrorKind::kForbidden,
                "the task's changes hold a file of another user's that the task may not read",
                "have the task leave it where it is", EACCES);
  const AsCaller as_reader(reader_);
  return access_->open_at(AT_FDCWD, proc_path(file.fd()), O_RDONLY);
}

std::string View::link_target(const Node& link) {
  return read_link(link.fd(), "");
}

}  // namespace stockade::store
