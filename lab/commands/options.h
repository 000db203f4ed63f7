#pragma once

#include "lab/experiment.h"
#include "lab/model_job.h"
#include "lab/runner.h"
#include "protocol/command_line.h"

namespace stockade::lab {

// Readers for the options that several commands share.

ExperimentOptions experiment_options(const protocol::CommandLine& line);
ModelJobOptions model_job_options(const protocol::CommandLine& line);

// Returns `budget` with whatever --jobs, --budget and --budget-time replace. Throws at a bad value.
Budget overridden_budget(Budget budget, const protocol::CommandLine& line);

}  // namespace stockade::lab
