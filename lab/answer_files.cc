#include "lab/answer_files.h"

#include "base/json.h"
#include "base/os/links.h"
#include "base/value.h"
#include "lab/line_sets.h"
#include "store/store.h"

namespace stockade::lab {

AnswerFiles::AnswerFiles(const engine::Context& context)
    : caller_(context.caller), directory_(context.local_store().directory("sealed")) {}

void AnswerFiles::add(const char* kind, const std::string& path) const {
  const std::string real = [&] {
    const AsCaller as_caller(caller_);
    return real_path(caller_.expand(path));
  }();
  if (!real.empty() && !real.starts_with("/proc/") && !real.starts_with("/dev/"))
    add_lines(directory_.get(), kind, {to_byte_json(Value::Array{real})});
}

std::set<std::string> AnswerFiles::of(const char* kind) const {
  const std::set<std::string> lines = lines_of(directory_.get(), kind);
  const AsCaller as_caller(caller_);
  std::set<std::string> paths;
  for (const std::string& line : lines)
    paths.insert(real_path(parse_byte_json(line).texts().at(0)));
  paths.erase("");
  return paths;
}

}  // namespace stockade::lab
