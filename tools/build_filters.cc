// Prints the source of prebuilt_filter().

#include <unistd.h>

#include "base/format.h"
#include "policies/syscall_policy.h"
#include "sandbox/filter.h"

int main() {  // NOLINT(bugprone-exception-escape): a failure should stop the build.
  using namespace stockade;
  std::string source =
      "#include \"supervisor/prebuilt_filters.h\"\n\n"
      "stockade::sandbox::Filter stockade::supervisor::prebuilt_filter(size_t kind) {\n";
  for (size_t kind = 0; kind < policies::SyscallPolicy::kCommonKinds; ++kind) {
    source += format("  if (kind == {}) return {{\n", kind);
    const auto [policy, watching] = policies::SyscallPolicy::common_kind(kind);
    for (const sock_filter& step : sandbox::compile_filter(
             policies::SyscallPolicy(policy.process, policy.files).rules(watching))) {
      source += format("    {{{}, {}, {}, {}U}},\n", step.code, step.jt, step.jf, step.k);
    }
    source += "  };\n";
  }
  write_all(STDOUT_FILENO, source + "  return {};\n}\n");
}
