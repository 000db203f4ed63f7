#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"

namespace stockade::lab {

struct Case {
  size_t index = 0;
  int line = 0;
  std::string id;
  std::string input;
  std::optional<std::string> expected;
  std::string workspace;  // Its real path; empty for the caller's.

  std::string fingerprint() const;  // Of what its task is given.
};

// Cases, checked and copied to a file that has no name, so that neither a later edit nor their
// number matters.
class Dataset {
 public:
  Dataset(const std::string& path, const engine::Context& context, bool quiet);

  const std::string& path() const { return path_; }
  // Of the cases, whatever their format. The files of their workspaces are not covered.
  const std::string& digest() const { return digest_; }
  size_t size() const { return size_; }

  // An error that `take` throws is placed at the case.
  void for_each(const std::function<void(const Case&)>& take) const;

  Value described() const;

 private:
  void check_ids() const;

  std::string name_;
  std::string path_;
  std::string digest_;
  size_t size_ = 0;
  Fd copy_;
};

}  // namespace stockade::lab
