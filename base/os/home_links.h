#pragma once

#include <map>
#include <string>

namespace stockade {

// The symbolic links on the way to a home directory, as where /home leads to /var/home. A task has
// its home at the real path and has these links too, so that both spellings of a path work.
class HomeLinks {
 public:
  HomeLinks() = default;  // No links, as in an image.
  // Finds the links on the way to `home`. Keeps none if any of them is at a reserved path.
  explicit HomeLinks(const std::string& home);

  // Follows these links, and no others, in an absolute, normal `path`.
  std::string resolve(std::string path) const;
  // Maps each link's path to its destination. Neither path goes through another link.
  const std::map<std::string, std::string>& all() const { return links_; }

 private:
  std::map<std::string, std::string> links_;
};

// Returns whether a task has its own directory at `path`, such as /tmp, or `path` lies in a system
// directory. No link can be made at such a path.
bool is_reserved_inside(const std::string& path);

}  // namespace stockade
