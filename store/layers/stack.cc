#include "store/layers/stack.h"

namespace stockade::store {

Value to_value(const Layers& layers) {
  Value list = Value::Array{};
  for (const Layer& layer : layers)
    list.push(Object{{"id", layer.id}, {"uid", layer.user.uid}, {"gid", layer.user.gid}});
  return list;
}

Layers layers_from(const Value& value) {
  Layers layers;
  for (const Value& item : value.items())
    layers.push_back({item["id"].text(), {item["uid"].as<uid_t>(), item["gid"].as<gid_t>()}});
  return layers;
}

Stack Stack::from(const Value& value) {
  const std::vector<std::string> private_paths = value["private"].texts();
  return {layers_from(value["own"]),
          layers_from(value["base"]),
          value["is_real_copy"].flag(),
          value["lies_on_host"].flag(),
          layers_from(value["applied"]),
          hidden_paths_from(value["left_out"]),
          {private_paths.begin(), private_paths.end()},
          value["synced"].is_null() ? Layers() : layers_from(value["synced"])};
}

Value Stack::to_value() const {
  return Object{{"own", store::to_value(own)},           {"base", store::to_value(base)},
                {"is_real_copy", is_real_copy},          {"lies_on_host", lies_on_host},
                {"applied", store::to_value(applied)},   {"left_out", stockade::to_value(left_out)},
                {"private", Value::list(private_paths)}, {"synced", store::to_value(synced)}};
}

Value to_value(const Stacks& stacks) {
  Value table = Object{};
  for (const auto& [name, stack] : stacks) table.add(name, stack.to_value());
  return table;
}

Stacks stacks_from(const Value& value) {
  Stacks stacks;
  for (const auto& [name, stack] : value.members()) stacks[name] = Stack::from(stack);
  return stacks;
}

std::vector<std::string> ids_of(const Layers& layers) {
  std::vector<std::string> ids;
  ids.reserve(layers.size());
  for (const Layer& layer : layers) ids.push_back(layer.id);
  return ids;
}

std::vector<std::string> ids_of(const Stacks& stacks) {
  std::vector<std::string> ids;
  for (const auto& [name, stack] : stacks) {
    for (const Layers* layers : {&stack.own, &stack.base, &stack.applied, &stack.synced}) {
      for (const Layer& layer : *layers) ids.push_back(layer.id);
    }
  }
  return ids;
}

}  // namespace stockade::store
