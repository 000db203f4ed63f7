#pragma once

#include "policies/harness/form.h"

// The keys of a harness's files.
namespace stockade::policies {

const Form& agent_form();
const Form& acceptance_form();

inline constexpr std::string_view kBuiltInTools =
    "shell read_file write_file edit_file search http_get jobs wait";
// Those that come with another, or with a feature.
inline constexpr std::string_view kImpliedTools =
    "start_job job_output stop_job read_result load_skill";
inline constexpr std::string_view kCheckKinds = "command file_exists matches schema grounded";

}  // namespace stockade::policies
