#include "engine/harnesses/comparison.h"

#include <utility>

#include "base/digest.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"

namespace stockade::engine {

Value RevisionComparison::to_value() const {
  const auto shown = [](const std::optional<Folder::File>& file) -> Value {
    if (!file) return {};
    return Object{{"text", as_utf8(file->bytes)},
                  {"executable", file->is_executable},
                  {"sha256", sha256_hex(file->bytes)}};
  };
  Value changes = Value::Array{};
  for (const auto& [path, file] : files)
    changes.push(
        Object{{"path", path}, {"before", shown(file.before)}, {"after", shown(file.after)}});
  return Object{
      {"against", against}, {"new_asks", Value::list(new_asks)}, {"files", std::move(changes)}};
}

RevisionComparison compare_revisions(const Context& context,
                                     const std::optional<policies::Harness>& before,
                                     const policies::Harness& after) {
  RevisionComparison result{.new_asks = asks_of(context, after)};
  for (const auto& [path, file] : after.folder.files) result.files[path].after = file;
  if (!before) return result;
  result.against = before->digest;
  for (const std::string& ask : asks_of(context, *before)) std::erase(result.new_asks, ask);
  for (const auto& [path, file] : before->folder.files) {
    auto& [old, now] = result.files[path];
    old = file;
    if (now && now->bytes == file.bytes && now->is_executable == file.is_executable)
      result.files.erase(path);
  }
  return result;
}

}  // namespace stockade::engine
