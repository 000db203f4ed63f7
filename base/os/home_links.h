#pragma once

#include <map>
#include <string>

namespace stockade {

// The symbolic links on the way to a home directory, as where /home leads to /var/home. A task has
// its home at the real path and has these links too, so that both spellings of a path work.
class HomeLinks {
 public:
  HomeLinks() = default;  // None, as in an image.
  // Finds none if a link stands where a task has a directory of its own, such as /tmp.
  explicit HomeLinks(const std::string& home);

  // Where an absolute, normal `path` leads by these links alone.
  std::string resolve(std::string path) const;
  // What each link leads to, by the link's own path. Neither path goes through a link.
  const std::map<std::string, std::string>& all() const { return links_; }

 private:
  std::map<std::string, std::string> links_;
};

// Whether a task has something of its own at `path`, or the path lies in a system directory.
// No link can be put there.
bool is_reserved_inside(const std::string& path);

}  // namespace stockade
