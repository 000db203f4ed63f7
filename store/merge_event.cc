#include "store/merge_event.h"

#include "base/error.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace stockade::store {

MergeEvent MergeEvent::read(const std::string& type, int paths_file, const std::string& branch) {
  constexpr size_t kLargestList = 1 << 30;
  if (!is_among(type, "apply undo sync"))
    throw Error("that is no record of an apply, an undo or a sync");
  return {type, Value::list(parse_byte_json(read_sent_file(paths_file, kLargestList)).texts()),
          branch};
}

Object MergeEvent::fields(uid_t caller) const {
  Object all = {{"caller", caller}, {"paths", paths}};
  if (!branch.empty()) all.push_back({"branch", branch});
  if (turn != 0) all.push_back({"turn", turn});
  return all;
}

}  // namespace stockade::store
