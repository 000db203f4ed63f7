#!/bin/sh
# Prints the source of a function of policies/shipped.h. Usage: embed_policies.sh FUNCTION FILE...
set -eu
function=$1
shift

echo '#include "policies/shipped.h"'
echo "std::span<const stockade::policies::ShippedPolicy> stockade::policies::$function() {"
echo '  static constexpr ShippedPolicy kPolicies[] = {'
for file in "$@"; do
  printf '    {"%s", R"policy(%s\n)policy"},\n' "$(basename "$file" .toml)" "$(cat "$file")"
done
echo '  };'
echo '  return kPolicies;'
echo '}'
