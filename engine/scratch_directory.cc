#include "engine/scratch_directory.h"

#include "base/digest.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::engine {

ScratchDirectory::ScratchDirectory(const Context& context, Caller owner)
    : notify_(context.notify),
      owner_(std::move(owner)),
      path_("/var/tmp/stockade-" + hex(random_bytes(8))) {
  const AsCaller as_owner(owner_);
  make_directory(AT_FDCWD, path_, S_IRWXU);
}

ScratchDirectory::~ScratchDirectory() {
  try {
    const AsCaller as_owner(owner_);
    remove_tree(open_at(AT_FDCWD, parent_path(path_), O_PATH).get(), base_name(path_));
  } catch (const Error& error) {
    notify_({error.what(), error.cure()});
  }
}

}  // namespace stockade::engine
