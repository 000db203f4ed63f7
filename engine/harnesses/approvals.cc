// approve and approvals.

#include "engine/harnesses/approvals.h"

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands/harness_actions.h"
#include "cli/run/prompt.h"
#include "engine/harnesses/registry.h"
#include "engine/run/network_setup.h"

namespace stockade::engine {
namespace {

bool says_yes() {
  write_all(STDERR_FILENO, "Approve it? [y/N] ");
  std::array<char, 64> line;
  const ssize_t size = read(STDIN_FILENO, line.data(), line.size());
  return is_among(lower_case(trim({line.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))})),
                  "y yes");
}

int withdraw(const std::string& wanted, const cli::Invocation& invocation, const Context& context) {
  const std::string start = is_harness(wanted, context.caller)
                                ? read_harness(wanted, context.caller).digest
                                : lower_case(wanted);
  Value withdrawn = Value::Array{};
  for (const Value& approval : Registry(context).approvals()) {
    const std::string& digest = approval["digest"].text();
    if (approval["name"].text() != wanted && (start.size() < 4 || !digest.starts_with(start)))
      continue;
    Registry(context).withdraw(digest);
    withdrawn.push(digest);
  }
  if (withdrawn.items().empty())
    tell(format("no approval is of {}", wanted), "see stockade approvals");
  if (invocation.json) print(to_indented_json(Object{{"withdrawn", withdrawn}}));
  return withdrawn.items().empty() ? store::kExitNo : 0;
}

}  // namespace

policies::Harness read_harness(const std::string& path, const Caller& caller) {
  Folder folder;
  try {
    const AsCaller as_caller(caller);
    folder = Folder::read(path);
  } catch (const Error& error) {
    throw(error.cure().empty()
              ? error.with_cure("name a harness's folder, or put -- before a command")
              : error)
        .at(path);
  }
  return policies::Harness::from(std::move(folder), normal_path(path));
}

bool is_harness(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  return static_cast<bool>(Fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)));
}

bool is_approved(const Context& context, const std::string& digest) {
  return !Registry(context).approval(digest).is_null();
}

bool is_approved(const Context& context, const policies::Harness& harness) {
  return is_approved(context, harness.digest) && Registry(context).is_stored_as_it_is(harness);
}

int command::approve(const cli::Invocation& invocation, const Context& context) {
  const std::string& path = invocation.operands[0];
  const policies::Harness harness = read_harness(path, context.caller);
  const policies::Config config = policies::Config::load(context.home.config);
  wire(harness.policy, config);  // A mistyped name is no grant.
  const std::vector<std::string> asks =
      harness.asks(config, policies::Harness::Judged::kByCallerToo);
  const std::optional<std::string> named = invocation.value("--digest");
  if (named && lower_case(*named) != harness.digest) {
    tell(format("the digest of {} is {}, not {}", path, harness.digest, *named), "review it again");
    return store::kExitNo;
  }
  if (!named || !invocation.quiet) {
    tell(format("the harness {}, with the digest {}, asks for{}", harness.agent["name"].text(),
                harness.digest, asks.empty() ? " nothing beyond the default" : ":"));
    for (const std::string& line : asks) tell("  " + line);
  }
  if (!named && !says_yes()) {
    tell("it is not approved", format("answer yes, or give --digest {}", harness.digest));
    return store::kExitNo;
  }
  const Value approval = Registry(context).approve(harness, asks, context.caller.expand(path),
                                                   cli::operator_name(context.caller));
  print(invocation.json ? to_indented_json(approval) : harness.digest + "\n");
  return 0;
}

int command::approvals(const cli::Invocation& invocation, const Context& context) {
  const std::vector<std::string>& words = invocation.operands;
  if (const auto wanted = invocation.value("--withdraw"))
    return withdraw(*wanted, invocation, context);
  if (words.size() == 2 && words[0] == "withdraw") return withdraw(words[1], invocation, context);
  if (!words.empty() && words != std::vector<std::string>{"list"})
    throw Error(format("\"{}\" is not expected here", words[0]), "write list, or withdraw DIGEST");
  const Value::Array all = Registry(context).approvals();
  std::string table;
  for (const Value& approval : all)
    table +=
        format("{}  {}  {}  {}\n", approval["digest"].text(), approval["time"].text().substr(0, 10),
               approval["name"].text(), printable(approval["path"].text()));
  print(invocation.json ? to_indented_json(Object{{"approvals", all}}) : table);
  return 0;
}

}  // namespace stockade::engine
