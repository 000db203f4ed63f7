// The shell tool, and its allow-list.

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policies/harness/words.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

// Matches each word against its glob. A last "**" matches any number of further words.
bool fits(const Words& pattern, const Words& words) {
  const bool is_open = pattern.back() == "**";
  const size_t fixed = pattern.size() - (is_open ? 1 : 0);
  if (words.size() < fixed || (!is_open && words.size() > fixed)) return false;
  return std::equal(pattern.begin(), pattern.begin() + static_cast<ptrdiff_t>(fixed), words.begin(),
                    [](const std::string& part, const std::string& word) {
                      return fnmatch(part.c_str(), word.c_str(), 0) == 0;
                    });
}

}  // namespace

Words ToolContext::words_for(const std::string& command) const {
  const Words allowed = agent["shell_allow"].texts();
  if (allowed.empty()) return in_shell(command);
  Words words = policies::words_in(command);
  if (std::ranges::any_of(allowed, [&](const std::string& pattern) {
        return fits(policies::words_in(pattern), words);
      }))
    return words;
  throw Error("that command is not allowed. These are: " + join(allowed, "; "));
}

void add_shell_tool(Tools& tools, const ToolContext& context) {
  if (!context.has("shell")) return;
  const Words allowed = context.agent["shell_allow"].texts();
  tools.push_back(
      {"shell",
       allowed.empty()
           ? "Runs a shell command in the workspace, and returns its output and exit code."
           : "Runs one command in the workspace, with no shell. Only these are allowed: " +
                 join(allowed, "; "),
       parameters({{"command", "string", "The command."}}),
       [&context](const Value& arguments, const std::string& key) {
         return ToolResult::of(run({context.words_for(arguments["command"].text()),
                                    "",
                                    {{"STOCKADE_IDEMPOTENCY_KEY", key}}},
                                   context.timeout()));
       }});
}

}  // namespace stockade::runtime
