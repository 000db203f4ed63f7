#include "base/harness_run.h"

#include <utility>

namespace stockade {

Value HarnessPart::to_value() const {
  return Object{{"path", path}, {"inside", inside}, {"writable", is_writable}};
}

HarnessRun HarnessRun::from(const Value& value) {
  HarnessRun run{.name = value["name"].text(),
                 .digest = value["digest"].text(),
                 .agent = value["agent"],
                 .acceptance = value["acceptance"],
                 .input = value["input"].text(),
                 .asked_in_vain = value["asked_in_vain"].texts(),
                 .needs_approval = value["needs_approval"].flag(),
                 .sets_data_class = value["sets_data_class"].flag(),
                 .needs_approval_with_checks = value["sets_scenery"].flag(),
                 .is_new_input = value["is_new_input"].flag(),
                 .prints_output = value["prints_output"].flag(),
                 .replays = value["replays"].flag()};
  for (const Value& part : value["parts"].items())
    run.parts.push_back({part["path"].text(), part["inside"].text(), part["writable"].flag()});
  return run;
}

Value HarnessRun::to_value() const {
  Value listed = Value::Array{};
  for (const HarnessPart& part : parts) listed.push(part.to_value());
  return Object{{"name", name},
                {"digest", digest},
                {"agent", agent},
                {"acceptance", acceptance},
                {"parts", std::move(listed)},
                {"input", input},
                {"needs_approval", needs_approval},
                {"asked_in_vain", Value::list(asked_in_vain)},
                {"sets_data_class", sets_data_class},
                {"sets_scenery", needs_approval_with_checks},
                {"is_new_input", is_new_input},
                {"prints_output", prints_output},
                {"replays", replays}};
}

}  // namespace stockade
