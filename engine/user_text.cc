#include "engine/user_text.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/os/fd.h"

namespace stockade::engine {

std::string clean_text(std::string text, const std::string& name) {
  if (text.find('\0') != std::string::npos)
    throw Error(format("{} has a NUL, so it is UTF-16 or no text at all", name),
                "save it as UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  boost::replace_all(text, "\r\n", "\n");
  boost::replace_all(text, "\r", text.find('\n') == std::string::npos ? "\n" : "\r");
  return text;
}

std::string read_user_text(const std::string& path) try {
  constexpr size_t kLargest = 1 << 20;
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
  if (!S_ISREG(status_of(file.get()).st_mode)) throw Error(path + " is no regular file");
  return clean_text(read_named(file.get(), path, kLargest), path);
} catch (const Error& error) {
  throw error.cure().empty() ? error.with_cure("name a file of at most 1MiB that you can read")
                             : error;
}

}  // namespace stockade::engine
