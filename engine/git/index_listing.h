#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// All entries of an index, as `git ls-files -z -s -t` prints them. It makes no copy of an entry
// that nobody asks for, since an apply compares several large indexes that differ in a few.
class IndexListing {
 public:
  explicit IndexListing(std::string text = {});
  IndexListing(const IndexListing&) = delete;
  IndexListing& operator=(const IndexListing&) = delete;

  // Returns "MODE ID STAGE" for each stage, with commas between, or "" if there is no entry.
  std::string value_at(std::string_view path) const;
  bool is_sparse(std::string_view path) const;  // Whether a sparse checkout leaves the file out.
  std::vector<std::string> paths_beneath(const std::string& directory) const;
  std::set<std::string> paths_differing_from(const IndexListing& other) const;

 private:
  struct Entry {
    std::string_view path;
    std::string_view stage;  // "MODE ID STAGE"
    bool is_sparse;
  };

  std::string text_;
  std::vector<Entry> entries_;  // In order of path.
};

}  // namespace stockade::engine
