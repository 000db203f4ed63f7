#!/bin/sh
# Prints the source of the texts in client/front/assets.h, from api.toml and console.js.
set -eu
echo '#include "client/front/assets.h"'
printf 'const std::string_view stockade::service::kApiText = R"asset(%s\n)asset";\n' "$(cat "$1")"
printf 'const std::string_view stockade::service::kConsoleScript = R"asset(%s\n)asset";\n' "$(cat "$2")"
