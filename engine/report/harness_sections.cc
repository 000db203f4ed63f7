#include "engine/report/harness_sections.h"

#include <set>

#include "base/folder.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

Html lines_of(std::string_view text) {
  constexpr size_t kLongest = 64 << 10;
  Html lines;
  for (const std::string_view line : split(text.substr(0, kLongest), '\n'))
    lines += Html::of("<p>{}</p>", line);
  if (text.size() > kLongest)
    lines += Html::of("<p class=warn>The rest is in stockade export.</p>");
  return lines;
}

}  // namespace

Html evidence_of(const store::Result& task) {
  Html all;
  for (const store::CheckResult& check : task.checks) {
    all += Html::of(
        "<details {}><summary><b class={}>{}</b> {}</summary><div class=tree>{}</div></details>",
        check.passed ? "" : "open", check.passed ? "good" : "bad",
        check.passed    ? "passed"
        : check.started ? "failed"
                        : "could not start",
        check.name, lines_of(check.feedback));
  }
  return all;
}

Html definition_of(const Trail& trail, const store::TaskRecord& record) {
  constexpr size_t kMostFiles = 200;
  const Trail::Run& run = trail.runs().back();
  Html all = Html::of("<p><b>digest</b> {}</p>", run.result.digest);
  for (const std::string& revision : run.model_revisions)
    all += Html::of("<p><b>model</b> {}</p>", revision);
  std::set<std::string> adapters;
  for (const Value& note : run.notes) {
    if (note["kind"].text() == "rejected")
      all += Html::of("<p><b class=warn>rejected</b> {}: {}</p>", note["setting"].text(),
                      note["reason"].text());
    if (note["kind"].text() == "start" && adapters.insert(note["adapter"].text()).second)
      all += Html::of("<p><b>adapter</b> {}</p>", note["adapter"].text());
  }
  size_t count = 0;
  for (const auto& [path, file] :
       Folder::from_text(record.read(store::kHarnessSnapshot, 2 * Folder::kMostBytes)).files) {
    if (++count > kMostFiles)
      return all += Html::of("<p class=warn>The other files are in stockade export.</p>");
    all += Html::of("<details><summary>{}</summary><div class=tree>{}</div></details>", path,
                    lines_of(file.bytes));
  }
  return all;
}

}  // namespace stockade::engine
