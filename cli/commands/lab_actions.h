#pragma once

#include "cli/commands/tables.h"
#include "cli/handover.h"
