#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/os/process.h"
#include "policies/policy.h"

namespace stockade::engine {

// The host's git, for use on a workspace that may be hostile. Git has the caller's ids and cannot
// open a socket. It runs no hook, monitor or pager, and Landlock limits where it can write. Its
// time, memory and output are bounded. The program is the first on the caller's PATH that lies in
// no workspace or write grant.
class HostGit {
 public:
  struct Outcome {
    int code;
    std::string output;
    std::string message;  // What git wrote on stderr.

    // Returns the output, or nothing if git is not installed or `directory` is in no repository
    // that git would use. Any other failure throws.
    std::optional<std::string> of_repository(const std::string& directory) &&;
    // Returns the error "git could not ACTION", with git's own message.
    Error failure(std::string_view action) const;
  };

  // What a command may use, besides reading files.
  struct Access {
    std::vector<std::string> writable;  // Directories.
    std::vector<int> inherited;         // Descriptors that stay open.
    std::optional<int> input;
    std::optional<int> output;  // If set, takes the place of Outcome::output.
  };

  // A command that is running. It is killed with this object.
  struct Job {
    Process process;
    Fd output;
    Fd messages;

    Outcome wait(size_t most_output = size_t{512} << 20);  // Throws if git printed more.
  };

  HostGit(const Caller& caller, const policies::FilePolicy& files);

  // Runs a command that only reads, with the user's settings. It is killed after a minute.
  Outcome ask(const std::string& directory, const std::vector<std::string>& arguments) const;
  // Runs a command without the user's settings. It is killed after ten minutes.
  Outcome run(const std::string& directory, const std::vector<std::string>& arguments,
              const Access& access = {}) const;

  // These two start what those two run.
  Job begin_asking(const std::string& directory, const std::vector<std::string>& arguments) const;
  Job begin(const std::string& directory, const std::vector<std::string>& arguments,
            const Access& access) const;

  // Returns what "~" means in the settings that apply in `directory`.
  std::string home_for(const std::string& directory) const;

 private:
  Job start(const std::string& directory, const std::vector<std::string>& arguments,
            const Access& access, bool is_query) const;

  Caller caller_;
  std::string search_path_;
};

}  // namespace stockade::engine
