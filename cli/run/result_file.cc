#include "cli/run/result_file.h"

#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/path.h"
#include "policies/untrusted.h"

namespace stockade::cli {

ResultFile::ResultFile(const std::string& path, const Caller& caller)
    : caller_(caller), path_(caller.expand(path)) {
  const AsCaller as_caller(caller_);
  try {
    struct stat status{};
    const bool exists = lstat(path_.c_str(), &status) == 0;
    const bool is_kernel_link =
        S_ISLNK(status.st_mode) && (parent_path(path_) == "/dev" ||
                                    parent_path(path_) == "/dev/fd" || path_.starts_with("/proc/"));
    if (exists && (is_kernel_link || !(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)))) {
      stream_ = open_at(AT_FDCWD, path_, O_WRONLY | O_APPEND | O_NOCTTY);
      return;
    }
    // A refusal may be written before any policy is read, and must not follow a planted link
    // either.
    refuse_planted_link(parent_path(path_), policies::untrusted_directories(
                                                {.mode = policies::WorkspaceMode::kNone}, caller_));
    directory_ = open_at(AT_FDCWD, parent_path(path_), O_PATH | O_DIRECTORY);
    check(faccessat(directory_.get(), ".", W_OK, AT_EACCESS), "write in {}", parent_path(path_));
  } catch (const Error& error) {
    if (!error.cure().empty()) throw error.at("--result");
    throw error.at("--result").with_cure("name a file in a directory that you can write to");
  }
}

void ResultFile::distrust(const std::vector<std::string>& directories) const {
  try {
    if (!stream_) refuse_planted_link(parent_path(path_), directories);
  } catch (const Error& error) {
    throw error.at("--result");
  }
}

void ResultFile::write(const Value& result) const {
  const std::string text = to_indented_json(result);
  try {
    if (stream_) {
      write_all(stream_.get(), text);
    } else {
      replace(text);
    }
  } catch (const Error& error) {
    throw error.at("--result");
  }
}

void ResultFile::replace(const std::string& text) const {
  const AsCaller as_caller(caller_);
  const int directory = directory_.get();
  replace_file(directory, base_name(path_), text, 0666);
  const struct stat then = status_of(directory);
  const struct stat now = status_of(open_at(AT_FDCWD, parent_path(path_), O_PATH).get());
  if (then.st_dev != now.st_dev || then.st_ino != now.st_ino) {
    throw Error(
        format("{} was replaced while the task ran; do not trust {}", parent_path(path_), path_),
        "name a file where the task cannot write");
  }
}

}  // namespace stockade::cli
