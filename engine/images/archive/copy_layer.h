#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/images/archive/tar_writer.h"
#include "engine/images/dockerfile/build_plan.h"
#include "engine/images/dockerfile/ignore_file.h"
#include "store/layers/view.h"

namespace stockade::engine {

// A tree that a build copies from. No link leads out of it.
struct CopySource {
  store::View view;
  std::string digest;  // If the tree is an image. Its files then keep their owners.
  IgnorePatterns ignored;
  std::function<bool(const std::string&)> hides = [](const std::string&) { return false; };

  // Returns the paths that a pattern matches. Throws if one without wildcards matches nothing.
  std::vector<std::string> match(const std::string& pattern) const;
  std::optional<store::Node> find(const std::string& path) const;  // Follows links.
};

// The files that one step of a build lays over an image. They are listed first, so that a step
// which is cached writes nothing. The image and each source must outlive it.
class CopyLayer {
 public:
  explicit CopyLayer(const store::View& image) : image_(image) {}

  // These hold for what is added from here on.
  void set_owner(const std::string& user_and_group);
  void set_owner(Owner owner) { owner_ = owner; }
  void forget_owner() { owner_.reset(); }
  std::string mode;  // As chmod takes it.
  IgnorePatterns excluded;

  bool is_directory(const std::string& path) const;  // In the image, or in this layer.
  // Adds the directory and those above it, where they are missing. Returns its real path.
  std::string add_directories(const std::string& path);
  // Adds a directory that hides what the image has at `path`.
  void add_empty_directory(const std::string& path, mode_t directory_mode);
  // Adds a file as `destination`, or what a directory holds beneath `destination`.
  void add(const CopySource& source, const std::string& path, const std::string& destination);
  // The same for one name of `source`, as it is: a link stays a link, and a directory keeps its
  // mode.
  void add_exactly(const CopySource& source, const std::string& path,
                   const std::string& destination);
  void add_text(const std::string& destination, std::string text);

  bool changes_nothing() const { return !has_changes_; }
  std::string digest() const;  // Of all but the times.
  // Throws if a file has changed since it was listed.
  void write(TarWriter& tar) const;

 private:
  struct Entry {
    struct stat status{};
    const store::View* view = nullptr;  // With none, it is `text` or an empty directory.
    std::string path;                   // In `view`.
    std::string text;
    std::string image_digest;
  };

  std::string place_for(const std::string& destination);
  void put(const std::string& path, Entry entry);
  void add_node(const CopySource& source, const store::Node& node, const std::string& path,
                const std::string& place, size_t top_length);
  void add_children(const CopySource& source, const store::Node& directory, const std::string& path,
                    const std::string& place, size_t top_length);
  store::Node node_of(const Entry& entry) const;

  const store::View& image_;
  std::optional<Owner> owner_;
  std::map<std::string, Entry> entries_;  // By real path, relative to the root.
  bool has_changes_ = false;
};

}  // namespace stockade::engine
