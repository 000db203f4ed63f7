#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "engine/context.h"
#include "lab/dataset.h"
#include "store/store.h"

namespace stockade::lab {

// Keeps the cases that charters have sealed apart from the cases that proposers have seen, and
// counts each use of a sealed set. A case is known by its fingerprint, whichever file it comes in.
class SealedSets {
 public:
  explicit SealedSets(const engine::Context& context);

  bool is_sealed(const std::string& fingerprint) const { return sealed_.contains(fingerprint); }
  bool has_any_of(const Dataset& cases) const { return !sets_with(cases).empty(); }

  // Throws if a proposer has seen one of the cases.
  void seal(const Dataset& cases);
  // Throws if one of the cases is sealed.
  void check_unsealed(const Dataset& cases) const;
  // Records that a proposer has seen these cases.
  void note_shown(const std::vector<std::string>& fingerprints) const;

  // Returns the count of uses of the sealed sets that hold any of these cases.
  size_t uses_of(const Dataset& cases) const { return uses_in(sets_with(cases)).size(); }
  // Throws if that count has reached `most`.
  void check_unspent(const Dataset& cases, size_t most) const;
  // Records a use, unless one has that name already. Throws if it would be more than `most`.
  // Returns the count, which is 0 if no case is sealed.
  size_t count_use(const Dataset& cases, const std::string& name, size_t most = SIZE_MAX) const;

 private:
  std::set<std::string> sets_with(const Dataset& cases) const;
  std::set<std::string> uses_in(const std::set<std::string>& sets) const;

  store::Store store_;
  Fd directory_;
  std::multimap<std::string, std::string> sealed_;  // From a fingerprint to its sets' digests.
};

}  // namespace stockade::lab
