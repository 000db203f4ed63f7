#include "store/files/root.h"

namespace stockade::store {

CopiedRoot CopiedRoot::from(const Value& value) {
  CopiedRoot root{value["source"].text(), value["target"].text(), value["layer"].text(),
                  value["is_repository"].flag(), hidden_paths_from(value["hidden"])};
  for (const Value& point : value["mount_points"].items()) root.mount_points.insert(point.text());
  return root;
}

Value CopiedRoot::to_value() const {
  return Object{{"source", source},
                {"target", target},
                {"layer", layer},
                {"is_repository", is_repository},
                {"hidden", stockade::to_value(hidden)},
                {"mount_points", Value::list(mount_points)}};
}

}  // namespace stockade::store
