#include "client/lab/sealed_sets.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "common/error.h"
#include "common/format.h"
#include "common/text.h"

namespace stockade {

void SealedSets::seal(const std::string& digest) const {
  open_at(directory_.get(), digest, O_WRONLY | O_CREAT, 0600);
  sync_directory(directory_.get());
}

bool SealedSets::is_sealed(const std::string& digest) const {
  return status_at(directory_.get(), digest).has_value();
}

size_t SealedSets::uses_of(const std::string& digest) const {
  return std::ranges::count(read_if_present(directory_.get(), digest).value_or(""), '\n');
}

void SealedSets::check_unspent(const std::string& digest, size_t most) const {
  if (uses_of(digest) >= most)
    throw Error(format("the sealed set has had the {} uses that evidence.most_uses allows", most),
                "seal new cases");
}

size_t SealedSets::count_use(const std::string& digest, const std::string& name,
                             size_t most) const {
  const Fd file = open_at(directory_.get(), digest, O_RDWR | O_APPEND);
  lock(file.get(), LOCK_EX);
  const std::string text = read_all(file.get());
  const std::vector<std::string_view> uses = split(text, '\n');
  if (std::ranges::count(uses, name) > 0) return uses.size();
  check_unspent(digest, most);
  write_all(file.get(), name + "\n");
  check(fdatasync(file.get()), "count a use of the sealed set");
  return uses.size() + 1;
}

}  // namespace stockade
