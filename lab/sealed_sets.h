#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "engine/context.h"
#include "lab/dataset.h"

namespace stockade::lab {

// Keeps apart the cases that charters have sealed and those that proposers have seen, and counts
// each look at the former. Cases are known by their fingerprints, in whatever file they come.
class SealedSets {
 public:
  explicit SealedSets(const engine::Context& context);

  bool is_sealed(const std::string& fingerprint) const { return sealed_.contains(fingerprint); }

  bool has_any_of(const Dataset& cases) const { return !sets_with(cases).empty(); }

  // Each throws if one of the cases is on the other side.
  void seal(const Dataset& cases);
  void check_unsealed(const Dataset& cases) const;

  void note_shown(const std::vector<std::string>& fingerprints) const;

  // Of the sealed sets that have any of these cases.
  size_t uses_of(const Dataset& cases) const { return uses_in(sets_with(cases)).size(); }
  void check_unspent(const Dataset& cases, size_t most) const;
  // A name is counted once. Returns how many uses there have been; 0 if no case is sealed.
  size_t count_use(const Dataset& cases, const std::string& name, size_t most = SIZE_MAX) const;

 private:
  std::set<std::string> sets_with(const Dataset& cases) const;
  std::set<std::string> uses_in(const std::set<std::string>& sets) const;

  Fd directory_;
  std::multimap<std::string, std::string> sealed_;  // A set's digest, by each of its cases.
};

}  // namespace stockade::lab
