// schema and catalog: what a program that builds harnesses reads in place of the manual.

#include <string>
#include <vector>

#include "base/console.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"
#include "lab/catalog.h"
#include "lab/commands/commands.h"
#include "lab/schemas.h"
#include "policies/config.h"

namespace stockade::lab {
namespace {

std::string note_on(const Value& entry) {
  if (entry.find("description")) return entry["description"].text();
  if (entry.find("hosts")) return "for " + join(entry["hosts"].texts(), ", ");
  std::vector<std::string> models;
  for (const Value& model : entry["models"].items()) models.push_back(model["name"].text());
  return entry["needs_approval"].flag() ? "built in; needs approval" : join(models, ", ");
}

}  // namespace

int schema_command(const protocol::CommandLine& line, const engine::Context&) {
  const Value* wanted = &schemas();
  for (const std::string& name : line.operands)
    wanted = schemas().find(name.substr(0, name.find('.')));
  if (!wanted)
    throw Error(format("there is no file \"{}\"", line.operands[0]),
                "name one of: agent, policy, acceptance, config, charter, case");
  print(to_indented_json(*wanted));
  return 0;
}

int catalog_command(const protocol::CommandLine& line, const engine::Context& context) {
  const Value all = catalog(policies::Config::load(context.home.config));
  std::string text;
  for (const auto& [kind, entries] : all.members()) {
    if (!entries.items().empty()) text += kind + ":\n";
    for (const Value& entry : entries.items())
      text += format("  {:<12} {}\n", entry["name"].text(), printable(note_on(entry)));
  }
  print(line.json ? to_indented_json(all) : text);
  return 0;
}

}  // namespace stockade::lab
