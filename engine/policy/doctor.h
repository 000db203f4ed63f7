#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

// Whether one layer of confinement works on this host.
struct LayerDiagnosis {
  std::string layer;
  bool required = false;  // The default policy needs the layer.
  bool ok = false;
  std::string detail;  // What works, or why the layer does not.
  std::string cure;
};

// Which layers of confinement work on this host, as found by trying each.
struct HostDiagnosis {
  std::vector<LayerDiagnosis> layers;
  std::vector<Error> warnings;  // See host_warnings().
  std::string way;              // "root", "launcher" or "rootless".
  // Three lines: which way is in use, what it gives, and what `stockade setup` would add.
  std::vector<std::string> summary;

  // Whether the host can run tasks under the default policy.
  bool is_ready() const;
  Value to_value() const;
};

// Tries each layer with a small task of its own. The tasks leave no record and dial nothing.
HostDiagnosis diagnose_host(const Context& context);

}  // namespace stockade::engine
