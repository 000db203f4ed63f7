#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/value.h"
#include "policies/harness/recall.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

// The results that earlier tasks got. Calls may run concurrently, so the counts need a lock.
class RecordedResults {
 public:
  explicit RecordedResults(const Value& recalled) : recalled_(recalled) {}

  // A call that is made more often than it was recorded gets its last result again.
  ToolResult result_of(const std::string& tool, const Value& arguments) {
    const std::string key = policies::recall_key(tool, arguments);
    if (!recalled_.find(key)) throw Error("this tool is replayed, and no such call was recorded");
    const Value::Array& results = recalled_[key].items();
    const std::scoped_lock lock(mutex_);
    const Value& result = results.at(std::min(made_[key]++, results.size() - 1));
    return {result["text"].text(), source_of(result),
            result["is_done"].flag() ? ToolResult::Outcome::kDone : ToolResult::Outcome::kNotDone};
  }

 private:
  const Value& recalled_;
  std::mutex mutex_;
  std::map<std::string, size_t> made_;
};

}  // namespace

void answer_from_record(Tools& tools, const Value& recalled) {
  const auto recorded = std::make_shared<RecordedResults>(recalled);
  for (Tool& tool : tools) {
    if (!tool.is_external) continue;
    tool.run = [recorded, name = tool.name](const Value& arguments, const std::string&) {
      return recorded->result_of(name, arguments);
    };
  }
}

}  // namespace stockade::runtime
