#!/bin/sh
# Prints the source of shipped_policies(), holding the policy files named as arguments.
set -eu

echo '#include "policies/shipped.h"'
echo 'std::span<const stockade::ShippedPolicy> stockade::shipped_policies() {'
echo '  static constexpr ShippedPolicy kPolicies[] = {'
for file in "$@"; do
  printf '    {"%s", R"policy(%s\n)policy"},\n' "$(basename "$file" .toml)" "$(cat "$file")"
done
echo '  };'
echo '  return kPolicies;'
echo '}'
