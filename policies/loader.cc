#include "policies/loader.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/document.h"
#include "policies/shipped.h"
#include "policies/syntax.h"

namespace stockade::policies {
namespace {

constexpr size_t kLongestChain = 32;

std::string shipped_names() {
  std::vector<std::string_view> names;
  for (const ShippedPolicy& shipped : shipped_policies()) names.push_back(shipped.name);
  return join(names, ", ");
}

}  // namespace

void PolicyLoader::load(const std::string& name_or_path, const std::string& directory) {
  for (const ShippedPolicy& shipped : shipped_) {
    if (shipped.name != name_or_path) continue;
    std::set<std::string> hide_by_user = policy_.files.hide_by_user;
    std::set<std::string> pass_env_by_user = policy_.process.pass_env_by_user;
    merge(name_or_path, name_or_path, shipped.text);
    policy_.files.hide_by_user = std::move(hide_by_user);
    policy_.process.pass_env_by_user = std::move(pass_env_by_user);
    return;
  }
  const std::string path = name_or_path.starts_with("~/") ? home_ + name_or_path.substr(1)
                                                          : join_path(directory, name_or_path);
  if (read_) return merge(normal_path(path), path, read_(path));
  std::string text;
  struct stat status{};
  try {
    text = read_file(AT_FDCWD, path, kMaxDefinitionSize);
    check(stat(path.c_str(), &status), "find {}", path);
  } catch (const Error& error) {
    throw error.with_cure(format("name a policy file of at most 1MiB, or one of: {}",  //
                                 shipped_names()));
  }
  merge(format("{}:{}", status.st_dev, status.st_ino), path, text);
}

void PolicyLoader::merge(const std::string& identity, const std::string& name,
                         std::string_view text) {
  if (std::ranges::count(in_progress_, identity) > 0) {
    throw Error(format("{} extends itself", name), "break the circle");
  }
  if (in_progress_.size() == kLongestChain) {
    throw Error(format("more than {} policies extend one another", kLongestChain), "merge some");
  }
  if (!merged_.insert(identity).second) return;

  in_progress_.push_back(identity);
  load_document(parse_definition(text, name), name);
  in_progress_.pop_back();
}

void PolicyLoader::load_document(const Value& document, const std::string& name) {
  if (const Value* bases = document.is<Object>() ? document.find("extends") : nullptr) {
    try {
      for (const std::string& base : bases->texts()) load(base, parent_path(name));
    } catch (const Error& error) {
      const Error placed = error.at(place_of(*bases, name, "extends"));
      throw error.cure().empty() ? placed.with_cure("write a list of names or paths") : placed;
    }
  }
  merge_document(policy_, document, name);
}

}  // namespace stockade::policies
