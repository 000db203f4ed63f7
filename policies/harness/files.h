#pragma once

#include <string_view>

#include "policies/harness/form.h"

// The keys that a harness's agent.toml and acceptance.toml may have.
namespace stockade::policies {

const Form& agent_form();
const Form& acceptance_form();

inline constexpr std::string_view kBuiltInTools =
    "shell read_file write_file edit_file search http_get jobs wait";
// The tools that come with another tool or with a feature, and that are not listed in `tools`.
inline constexpr std::string_view kImpliedTools =
    "start_job job_output stop_job read_result load_skill";
// A check has exactly one of these keys.
inline constexpr std::string_view kCheckKinds = "command file_exists matches schema grounded";

}  // namespace stockade::policies
