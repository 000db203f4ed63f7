#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/os/tree.h"
#include "store/layers/view.h"

namespace stockade::store {

// Says which owners the copies of files get.
class OwnerMap {
 public:
  static OwnerMap unchanged() { return OwnerMap(Kind::kShifted, {}, {}); }
  // The copies belong to this process. An ordinary user can name no other owner.
  static OwnerMap own() { return OwnerMap(Kind::kOwn, {}, {}); }
  static OwnerMap all_to(Owner owner) { return OwnerMap(Kind::kAllToOne, {}, owner); }
  // As own(), for root on behalf of that user. ACLs are kept.
  static OwnerMap given_to(Owner owner) { return OwnerMap(Kind::kGiven, {}, owner); }
  // From the block of ids of one run's user to that of another's. The two users' offsets in their
  // blocks change places. Every other id of the block keeps its offset.
  static OwnerMap between_runs(Owner from, Owner to) { return OwnerMap(Kind::kShifted, from, to); }

  std::optional<Owner> of(const struct stat& status) const;  // Nothing means no change of owner.
  // Rewrites the ids in an ACL or a file capability. Returns false if the attribute cannot be kept.
  bool convert_attribute(std::string_view name, std::string& value) const;

 private:
  enum class Kind : uint8_t { kOwn, kGiven, kAllToOne, kShifted };
  OwnerMap(Kind kind, Owner from, Owner to) : kind_(kind), from_(from), to_(to) {}

  Kind kind_;
  Owner from_;
  Owner to_;
};

// Copies single entries into a tree, with all that a task can give them: owners, modes, times,
// ACLs, extended attributes, hard links and holes.
class EntryCopier {
 public:
  enum class Attributes : uint8_t {
    kAll,           // With an overlay's marks, for an exact copy of a layer.
    kWithoutMarks,  // Without the marks that join a directory to the layers beneath it.
    kOfHost,        // Only ACLs and "user." attributes. A mark on the host could be a forgery.
  };

  // `top` is the directory that the paths of the copies are relative to.
  EntryCopier(int top, Attributes attributes) : top_(top), attributes_(attributes) {}

  OwnerMap owners = OwnerMap::unchanged();
  std::function<void(uint64_t bytes)> on_bytes;  // If set, is told of the bytes as they are copied.

  // Copies anything but a directory to `path`, which lies in `parent`. `source` must be open for
  // reading if it is a regular file, and may be O_PATH otherwise. A file that was copied before
  // under another name becomes a hard link.
  void copy(int source, const struct stat& status, int parent, const std::string& path);
  // Gives a directory the attributes of `source`, which is open for reading, or -1 for only those
  // in `status`. Call it once the directory is filled, or its contents would inherit its ACL.
  void finish_directory(int source, const struct stat& status, int directory) const;
  // Makes the copy at `path` no longer count for hard links, before it is removed.
  void forget(const struct stat& status) { linked_.erase({status.st_dev, status.st_ino}); }

  // Copies a node of a view, and all that the view shows beneath it. `parent` is `top`, or a
  // directory beneath it.
  void copy_tree(const View& view, const Node& node, int parent, const std::string& path);
  void copy_contents(const View& view, const Node& directory, int copy, const std::string& path);
  // Opens a node as copy() and finish_directory() need it.
  static Fd open_source(const Node& node);

 private:
  bool link_to_earlier_copy(const struct stat& status, int parent, const std::string& path);
  void set_attributes(int source, const struct stat& status, int copy) const;
  void copy_extended_attributes(int source, int copy) const;
  void copy_acl_of_special(int source, const std::string& copy) const;
  void check_attribute(int result, std::string_view name) const;
  bool is_wanted(std::string_view attribute) const;

  int top_;
  Attributes attributes_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

// These three write an overlay's marks. They throw an error with the code EOPNOTSUPP if the file
// system cannot hold them.
void make_whiteout(int parent, const std::string& name);
void mark_opaque(int directory, Marks marks);
void mark_redirect(int directory, const std::string& path);

}  // namespace stockade::store
