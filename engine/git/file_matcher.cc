#include "engine/git/file_matcher.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/digest.h"
#include "base/text.h"
#include "store/files/changes.h"
#include "store/files/sha1.h"

namespace stockade::engine {
namespace {

constexpr off_t kLargestMatchedFile = off_t{64} << 20;  // A larger one matches only an LFS pointer.

}  // namespace

std::string FileMatcher::id_of(std::string_view bytes) const {
  const std::string object = format("blob {}{}{}", bytes.size(), '\0', bytes);
  return repository_.repository_format().is_sha256 ? sha256_hex(object) : hex(store::sha1(object));
}

FileMatcher::Match FileMatcher::match(const store::View& view,
                                      const std::optional<store::Node>& node,
                                      const std::string& path, const std::string& entry) {
  const auto if_so = [](bool is_so) { return is_so ? Match::kYes : Match::kNo; };
  if (!node || entry.empty() || is_unmerged(entry)) return if_so(!node && entry.empty());
  if (node->is_directory()) return if_so(is_submodule(entry));
  if (node->is_link())
    return if_so(entry == format("120000 {} 0", id_of(store::View::link_target(*node))));
  if (!node->is_file() ||
      !entry.starts_with((node->status.st_mode & S_IXUSR) != 0 ? "100755" : "100644"))
    return Match::kNo;
  const std::string_view id = split(entry, ' ').at(1);
  if (node->status.st_size <= kLargestMatchedFile) {
    const std::string bytes = read_all(view.open_file(*node).get(), kLargestMatchedFile);
    if (id_of(bytes) == id) return Match::kYes;
    if (bytes.find("\r\n") != std::string::npos &&
        id_of(boost::replace_all_copy(bytes, "\r\n", "\n")) == id)
      return converts_line_endings(path) ? Match::kWithOtherLineEndings : Match::kNo;
  }
  return if_so(id == id_of(format("{}oid sha256:{}\nsize {}\n", kLfsPointerLead,
                                  store::Content::of(view, node).digest, node->status.st_size)));
}

// Each answer is a path, an attribute and its value.
bool FileMatcher::converts_line_endings(const std::string& path) {
  if (!converted_) {
    const bool has_autocrlf = has_autocrlf_();
    const std::string listing =
        repository_.run("read attributes", {"check-attr", "-z", "--stdin", "text", "eol"},
                        join(paths_, std::string_view("\0", 1)));
    const std::vector<std::string_view> fields = split(listing, '\0');
    converted_.emplace();
    for (size_t at = 0; at + 5 < fields.size(); at += 6) {
      const std::string_view text = fields[at + 2];
      if (text != "unset" &&
          (has_autocrlf || text != "unspecified" || fields[at + 5] != "unspecified"))
        converted_->emplace(fields[at]);
    }
  }
  return converted_->contains(path);
}

}  // namespace stockade::engine
