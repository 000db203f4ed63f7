#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "base/os/tree.h"
#include "base/value.h"

namespace stockade::store {

// A reference to a layer of the LayerStore.
struct Layer {
  std::string id;
  // For a layer that a task wrote: the host ids that the task's user had. Each run under root has
  // another block of ids, so a later run maps them to its own. A base keeps the host's owners.
  Owner user{};

  bool operator==(const Layer& other) const { return id == other.id; }
};

using Layers = std::vector<Layer>;  // The topmost first.
Value to_value(const Layers& layers);
Layers layers_from(const Value& value);

// The frozen part of one writable directory of a task, such as its workspace or its /tmp. The task
// sees its upper layer, over `own`, over `base`.
struct Stack {
  Layers own;   // What this task's earlier runs and its ancestors wrote.
  Layers base;  // The host's directory as it was at the start, or the image.

  // The files were copied because no overlay could be mounted. So the task sees only the upper
  // layer and `own`, and `base` is there to be compared with.
  bool is_real_copy = false;
  bool lies_on_host = false;  // A download cache: the live host takes the place of a base.
  // What applies of earlier runs wrote to the host. Changes are measured against these over
  // latest_base().
  Layers applied;
  // What the host has and `base` lacks, because it was hidden or another grant was mounted there. A
  // later run that is to see such a path takes it from the host.
  HiddenPaths left_out;
  // What files.private has matched here. It stays private whatever the host has done since.
  std::set<std::string> private_paths;
  Layers synced;  // The host's directory as it was at the latest sync, if there was one.

  // Returns what lies beneath `applied`. The task itself goes on seeing `base`.
  const Layers& latest_base() const { return synced.empty() ? base : synced; }

  static Stack from(const Value& value);
  Value to_value() const;
};

// A task's stacks, each by the name of its upper layer in the task's files/.
using Stacks = std::map<std::string, Stack>;
Value to_value(const Stacks& stacks);
Stacks stacks_from(const Value& value);

std::vector<std::string> ids_of(const Layers& layers);
std::vector<std::string> ids_of(const Stacks& stacks);

}  // namespace stockade::store
