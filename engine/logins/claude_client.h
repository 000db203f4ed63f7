#pragma once

#include <string>
#include <vector>

#include "engine/logins/login.h"
#include "engine/run/run_plan.h"

// Anthropic lets only its own client use a subscription's tokens. So Claude Code signs in and
// refreshes by itself, in tasks that have no workspace and leave no record. Its refresh token stays
// in a volume that no other task may have. Hold the login's lock for each of these.
namespace stockade::engine {

inline constexpr const char* kClaudeLoginVolume = "stockade-claude-login";

RunPlan plan_claude_login(const Context& context);  // For the user's terminal.
// Has Claude Code refresh its token if that is due, and returns the short-lived part.
Token ask_claude_for_token(const Context& context);
void sign_claude_out(const Context& context);

}  // namespace stockade::engine
