#include "base/folder.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {
namespace {

void add_files(Folder& folder, int directory, const std::string& path, size_t& room) {
  for (const std::string& name : list_directory(directory)) {
    if (is_among(name, ".git __pycache__")) continue;
    const std::string inner = join_path(path, name);
    const Fd handle = open_beneath(directory, name, O_PATH | O_NOFOLLOW);
    const struct stat status = status_of(handle.get());
    if (S_ISDIR(status.st_mode)) {
      check_depth(static_cast<int>(split(inner, '/').size()), inner);
      add_files(folder, handle.get(), inner, room);
      continue;
    }
    if (!S_ISREG(status.st_mode))
      throw Error(format("{} is a link or a special file", inner), "put a plain file there");
    if (folder.files.size() == Folder::kMostFiles || std::cmp_greater(status.st_size, room))
      throw Error(ErrorKind::kTooLarge,
                  format("it holds more than {} files or 64MiB", Folder::kMostFiles),
                  "keep large things outside, and grant them in policy.toml", EFBIG);
    Folder::File& file = folder.files[inner] = {read_file(AT_FDCWD, proc_path(handle.get()), room),
                                                (status.st_mode & S_IXUSR) != 0};
    room -= file.bytes.size();
  }
}

}  // namespace

Folder Folder::read(const std::string& path) {
  Folder folder;
  size_t room = kMostBytes;
  add_files(folder, open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY).get(), "", room);
  return folder;
}

Folder Folder::from_text(std::string_view text) {
  Folder folder;
  for (const std::string_view line : split(text, '\n')) {
    const Value file = parse_json(line, "the harness's snapshot");
    const std::string path = exact(file, "path").text();
    if (path != normal_path("/" + path).substr(1))
      throw Error(format("the harness's snapshot has the path {}", path));
    folder.files[path] = {from_base64(file["base64"].text()).value(), file["executable"].flag()};
  }
  return folder;
}

std::string Folder::to_text() const {
  std::string text;
  for (const auto& [path, file] : files)
    text +=
        to_json(Object{
            {"path", path}, {"executable", file.is_executable}, {"base64", base64(file.bytes)}}) +
        "\n";
  return text;
}

Folder Folder::part(const std::string& path) const {
  Folder within;
  for (const auto& [full, file] : files) {
    if (const std::optional<std::string> rest = path == "." ? full : path_within(full, path))
      within.files[*rest] = file;
  }
  return within;
}

void Folder::write(int parent, const std::string& name, Owner owner) const {
  const auto own = [&](const std::string& path) {
    check(fchownat(parent, path.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW), "own {}",
          path);
  };
  const std::function<void(const std::string&)> add_directory = [&](const std::string& path) {
    if (path.empty() || status_at(parent, path)) return;
    add_directory(parent_path(path));
    check(mkdirat(parent, path.c_str(), 0755), "make the directory {}", path);
    own(path);
  };
  if (files.empty()) add_directory(name);
  for (const auto& [inner, file] : files) {
    const std::string path = join_path(name, inner);
    add_directory(parent_path(path));
    create_file(parent, path, file.bytes, file.is_executable ? 0755 : 0644);
    own(path);
  }
}

}  // namespace stockade
