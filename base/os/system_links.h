#pragma once

#include <set>
#include <string>

namespace stockade {

// The parts of /etc and /opt that installed programs reach by symbolic links. The links that count
// are those in the system's bin and sbin directories, in /etc/alternatives, and directly in
// /usr/share/NAME or /usr/lib/NAME where there is also an /etc/NAME or an /opt/NAME.
struct SystemLinks {
  std::set<std::string> etc;  // Paths relative to /etc.
  std::set<std::string> opt;  // Names in /opt.

  // Reads every such link, which takes a few milliseconds.
  static SystemLinks find();
  // Like find(), but uses a cache in the state directory while none of the searched directories has
  // changed.
  static SystemLinks find_cached(const std::string& state);
};

}  // namespace stockade
