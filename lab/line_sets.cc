#include "lab/line_sets.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/fd.h"

namespace stockade::lab {

std::set<std::string> lines_of(int directory, const std::string& name) {
  std::set<std::string> lines;
  if (const Fd file = open_if_present(directory, name, O_RDONLY))
    for_each_line(file.get(), [&](const std::string& line) { lines.insert(line); });
  return lines;
}

void add_lines(int directory, const std::string& name, const std::vector<std::string>& lines) {
  std::set<std::string> known = lines_of(directory, name);
  std::string text;
  for (const std::string& line : lines) {
    if (known.insert(line).second) text += line + "\n";
  }
  if (text.empty()) return;
  const Fd file = open_at(directory, name, O_WRONLY | O_APPEND | O_CREAT, 0600);
  write_all(file.get(), text);
  check(fsync(file.get()), "sync {}", name);
}

}  // namespace stockade::lab
