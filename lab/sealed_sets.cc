#include "lab/sealed_sets.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/format.h"
#include "base/os/tree.h"
#include "lab/line_sets.h"
#include "store/store.h"

namespace stockade::lab {
namespace {

constexpr std::string_view kCases = ".cases";
constexpr const char* kShown = "shown";

}  // namespace

SealedSets::SealedSets(const engine::Context& context)
    : store_(context.local_store()), directory_(store_.directory("sealed")) {
  for (const std::string& name : list_directory(directory_.get())) {
    if (!name.ends_with(kCases)) continue;
    for (const std::string& one : lines_of(directory_.get(), name))
      sealed_.emplace(one, name.substr(0, name.size() - kCases.size()));
  }
}

void SealedSets::seal(const Dataset& cases) {
  const std::string name = cases.digest() + std::string(kCases);
  const std::set<std::string> shown = lines_of(directory_.get(), kShown);
  const std::set<std::string> known = lines_of(directory_.get(), name);
  std::vector<std::string> added;
  cases.for_each([&](const Case& one) {
    if (shown.contains(one.fingerprint()))
      throw Error("a proposer has been shown this case, or was judged by it",
                  "seal only new cases");
    if (!known.contains(one.fingerprint())) added.push_back(one.fingerprint());
  });
  add_lines(directory_.get(), name, added);
  for (const std::string& one : added) sealed_.emplace(one, cases.digest());
}

void SealedSets::check_unsealed(const Dataset& cases) const {
  cases.for_each([&](const Case& one) {
    if (is_sealed(one.fingerprint()))
      throw Error("a charter has sealed this case, so no proposer may see it",
                  "develop on other cases");
  });
}

void SealedSets::note_shown(const std::vector<std::string>& fingerprints) const {
  add_lines(directory_.get(), kShown, fingerprints);
}

std::set<std::string> SealedSets::sets_with(const Dataset& cases) const {
  std::set<std::string> sets;
  if (sealed_.empty()) return sets;
  cases.for_each([&](const Case& one) {
    for (auto [entry, end] = sealed_.equal_range(one.fingerprint()); entry != end; ++entry)
      sets.insert(entry->second);
  });
  return sets;
}

std::set<std::string> SealedSets::uses_in(const std::set<std::string>& sets) const {
  std::set<std::string> uses;
  for (const std::string& digest : sets) uses.merge(lines_of(directory_.get(), digest + ".uses"));
  return uses;
}

void SealedSets::check_unspent(const Dataset& cases, size_t most) const {
  if (uses_of(cases) >= most)
    throw Error(format("the sealed set has had the {} uses that evidence.most_uses allows", most),
                "seal new cases");
}

size_t SealedSets::count_use(const Dataset& cases, const std::string& name, size_t most) const {
  const Fd directory_lock = open_at(directory_.get(), ".", O_RDONLY);
  store_.lock_exclusively(directory_lock.get(), "the count of a sealed set's uses");
  const std::set<std::string> sets = sets_with(cases);
  if (!uses_in(sets).contains(name)) check_unspent(cases, most);
  for (const std::string& digest : sets) add_lines(directory_.get(), digest + ".uses", {name});
  return uses_in(sets).size();
}

}  // namespace stockade::lab
