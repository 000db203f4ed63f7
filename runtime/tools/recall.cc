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

// Calls with no effect run side by side, so the count of each needs a lock.
class Memory {
 public:
  explicit Memory(const Value& recalled) : recalled_(recalled) {}

  // A call that is made more often than it was has its last result again.
  ToolResult result_of(const std::string& tool, const Value& arguments) {
    const std::string key = policies::recall_key(tool, arguments);
    if (!recalled_.find(key)) throw Error("this tool is replayed, and no such call was recorded");
    const Value::Array& results = recalled_[key].items();
    const std::scoped_lock lock(turn_);
    const Value& result = results.at(std::min(made_[key]++, results.size() - 1));
    return {result["text"].text(), source_of(result),
            result["is_done"].flag() ? ToolResult::Outcome::kDone : ToolResult::Outcome::kNotDone};
  }

 private:
  const Value& recalled_;
  std::mutex turn_;
  std::map<std::string, size_t> made_;
};

}  // namespace

void answer_from_record(Tools& tools, const Value& recalled) {
  const auto memory = std::make_shared<Memory>(recalled);
  for (Tool& tool : tools) {
    if (!tool.reaches_out) continue;
    tool.run = [memory, name = tool.name](const Value& arguments, const std::string&) {
      return memory->result_of(name, arguments);
    };
  }
}

}  // namespace stockade::runtime
