#include "store/definition.h"

#include "base/error.h"
#include "base/path.h"

namespace stockade::store {

Definition Definition::from(const Value& value) {
  if (value["format"].integer() > kFormat)
    throw Error("a newer Stockade stored this task", "use that one");
  Definition definition{
      .policy = value["policy"],
      .command = value["command"].texts(),
      .checks = value["checks"].texts(),
      .caller = Caller::from(value["caller"]),
      .workspace_source = value["workspace_source"].text(),
      .workspace_target = value["workspace_target"].text(),
      .privileged = value["privileged"].flag(),
      .on_host = {value["host_uid"].as<uid_t>(), value["host_gid"].as<gid_t>()},
      .request_digest = value["request_digest"].text(),
      .image = Image::from(value["image"]),
      .is_disposable = !value["disposable"].is_null() && value["disposable"].flag(),
      .asked = value["asked"],
      .stored_format = value["format"].as<int>()};
  if (!value["harness"].is_null()) definition.harness = HarnessRun::from(value["harness"]);
  for (const Value& root : value["roots"].items())
    definition.roots.push_back(CopiedRoot::from(root));
  if (!value["stacks"].is_null()) definition.stacks = stacks_from(value["stacks"]);
  return definition;
}

Value Definition::to_value() const {
  Value copied = Value::Array{};
  for (const CopiedRoot& root : roots) copied.push(root.to_value());
  return Object{{"format", stored_format},
                {"policy", policy},
                {"command", Value::list(command)},
                {"checks", Value::list(checks)},
                {"asked", asked},
                {"caller", caller.to_value()},
                {"workspace_source", workspace_source},
                {"workspace_target", workspace_target},
                {"roots", std::move(copied)},
                {"stacks", store::to_value(stacks)},
                {"privileged", privileged},
                {"host_uid", on_host.uid},
                {"host_gid", on_host.gid},
                {"request_digest", request_digest},
                {"harness", harness ? harness->to_value() : Value()},
                {"image", Image::to_value(image)},
                {"disposable", is_disposable}};
}

const CopiedRoot* root_holding(const Definition& definition, const std::string& host_path) {
  const CopiedRoot* found = nullptr;
  for (const CopiedRoot& root : definition.roots) {
    if (!path_within(host_path, root.source).value_or("").empty()) found = &root;
  }
  return found;
}

}  // namespace stockade::store
