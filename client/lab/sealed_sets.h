#pragma once

#include <string>

#include "client/context.h"
#include "common/fd.h"
#include "records/store.h"

namespace stockade {

// Which datasets a charter has sealed, and each time that one has been looked at since.
class SealedSets {
 public:
  explicit SealedSets(const Context& context)
      : directory_(Store(context.home.state).directory("sealed")) {}

  void seal(const std::string& digest) const;
  bool is_sealed(const std::string& digest) const;
  size_t uses_of(const std::string& digest) const;
  void check_unspent(const std::string& digest, size_t most) const;
  // One that has that name already is not counted again. Returns how many there have been.
  // Throws if this one would make more than `most`.
  size_t count_use(const std::string& digest, const std::string& name,
                   size_t most = SIZE_MAX) const;

 private:
  Fd directory_;
};

}  // namespace stockade
