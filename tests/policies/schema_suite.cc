// Runs the JSON Schema Test Suite. No value may be misjudged, and a schema may be refused only for
// what the manual says.
// Usage: schema-suite FOLDER

#include <fcntl.h>

#include <filesystem>
#include <iostream>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "policies/harness/schema.h"

namespace stockade::test {
namespace {

struct Tally {
  int right = 0;
  int wrong = 0;
  std::map<std::string, size_t> refused;  // By the suite's file.
};

void judge_group(const Value& group, const char* uri, const std::string& file, Tally& tally) {
  Value document = group["schema"];
  if (document.is<Object>() && !document.find("$schema")) document.add("$schema", uri);
  std::optional<policies::Schema> schema;
  try {
    schema.emplace(document);
  } catch (const Error& error) {
    tally.refused[file] += group["tests"].items().size();
    const std::string reason = error.what();
    const auto says = [&](const char* part) { return reason.find(part) != std::string::npos; };
    const bool is_remote =
        says("$ref cannot be") &&
        (to_json(document).find("localhost:1234") != std::string::npos || says("json-schema.org"));
    if (is_remote || says("$dynamicRef") || says("$recursiveRef") || says("$schema cannot") ||
        says("not a regular expression"))
      return;
    ++tally.wrong;
    std::cout << format("refused: {}: {}: {}\n", file, group["description"].text(), reason);
    return;
  }
  for (const Value& test : group["tests"].items()) {
    if (schema->first_violation(test["data"]).empty() == test["valid"].flag()) {
      ++tally.right;
    } else {
      ++tally.wrong;
      std::cout << format("wrong: {}: {}: {}\n", file, group["description"].text(),
                          test["description"].text());
    }
  }
}

bool passes_suite(const std::filesystem::path& suite) {
  bool passes = true;
  for (const auto& [draft, uri] : std::map<std::string, const char*>{
           {"draft4", "http://json-schema.org/draft-04/schema#"},
           {"draft6", "http://json-schema.org/draft-06/schema#"},
           {"draft7", "http://json-schema.org/draft-07/schema#"},
           {"draft2019-09", "https://json-schema.org/draft/2019-09/schema"},
           {"draft2020-12", "https://json-schema.org/draft/2020-12/schema"}}) {
    Tally tally;
    for (const auto& file : std::filesystem::directory_iterator(suite / "tests" / draft)) {
      if (!file.is_regular_file()) continue;
      const Value groups = parse_json(read_file(AT_FDCWD, file.path()), file.path().string());
      for (const Value& group : groups.items()) judge_group(group, uri, file.path().stem(), tally);
    }
    std::cout << format("{}: {} right, {} wrong; refused:", draft, tally.right, tally.wrong);
    for (const auto& [file, count] : tally.refused) std::cout << format(" {} {}", file, count);
    std::cout << '\n';
    passes = passes && tally.wrong == 0 && tally.right > 0;
  }
  return passes;
}

}  // namespace
}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    return argc == 2 && stockade::test::passes_suite(argv[1]) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
