// The tools read_file, write_file, edit_file and search.

#include <linux/magic.h>
#include <re2/re2.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

constexpr size_t kLargestFile = 4 << 20;
constexpr size_t kMostMatches = 200;

// A file that the model names. Only an ordinary file is accepted, because the loop opens it with
// its own rights, which reach the loop's memory and descriptors through /proc.
class File {
 public:
  File(const ToolContext& context, const std::string& path, int flags) : name_(path) {
    if (path.find('\0') != std::string::npos) throw Error("a path cannot hold a NUL");
    fd_ = open_at(AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY, 0666);
    const struct stat status = status_of(fd_.get());
    struct statfs system{};
    check(fstatfs(fd_.get(), &system), "look at {}", path);
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0 || system.f_type == PROC_SUPER_MAGIC)
      throw Error(format("{} is not an ordinary file", path));
    real_ = read_link(AT_FDCWD, proc_path(fd_.get()));
    if (context.guards.redactor().covers_file(real_)) throw Error(format("{} is redacted", path));
    if (std::cmp_greater(status.st_size, kLargestFile))
      throw Error(format("{} is larger than 4MiB", path));
    bytes_ = read_all(fd_.get(), kLargestFile);
    seen_ = context.conversation.version_of(real_);
  }

  const std::string& bytes() const { return bytes_; }
  ToolResult with_version(std::string text) const {
    return {
        .text = std::move(text), .source = Source::kWorkspace, .versions = {{real_, version()}}};
  }

  void replace(std::string bytes) {
    if (!seen_.empty() && seen_ != version())
      throw Error(format(
          "{} has changed since you last saw it, so your version is stale: read it again", name_));
    check(lseek(fd_.get(), 0, SEEK_SET), "rewind {}", name_);
    write_all(fd_.get(), bytes);
    check(ftruncate(fd_.get(), static_cast<off_t>(bytes.size())), "write {}", name_);
    bytes_ = std::move(bytes);
  }

 private:
  std::string version() const { return sha256_hex(bytes_).substr(0, 16); }

  std::string name_;
  Fd fd_;
  std::string real_;
  std::string bytes_;
  std::string seen_;
};

size_t start_of_line(const std::string& text, size_t at, int64_t lines_on) {
  for (; lines_on > 0 && at < text.size(); --lines_on)
    at = std::min(text.find('\n', at), text.size() - 1) + 1;
  return at;
}

ToolResult read_lines(const ToolContext& context, const Value& arguments) {
  const File file(context, arguments["path"].text(), O_RDONLY);
  const size_t start =
      start_of_line(file.bytes(), 0, arguments["line"].maybe<int64_t>().value_or(1) - 1);
  const size_t end =
      start_of_line(file.bytes(), start, arguments["count"].maybe<int64_t>().value_or(INT64_MAX));
  return file.with_version(file.bytes().substr(start, end - start));
}

ToolResult write_whole(const ToolContext& context, const Value& arguments) {
  const std::string& path = arguments["path"].text();
  if (!parent_path(path).empty()) make_directories(parent_path(path), 0777);
  File file(context, path, O_RDWR | O_CREAT);
  file.replace(arguments["content"].text());
  return file.with_version(format("wrote {} bytes", file.bytes().size()));
}

ToolResult edit(const ToolContext& context, const Value& arguments) {
  File file(context, arguments["path"].text(), O_RDWR);
  const std::string& old = arguments["old_text"].text();
  const size_t at = old.empty() ? std::string::npos : file.bytes().find(old);
  if (at == std::string::npos)
    throw Error("old_text is not in the file, or your version is stale: read it again");
  if (file.bytes().find(old, at + 1) != std::string::npos)
    throw Error("old_text is in the file more than once: give more of what is around it");
  file.replace(std::string(file.bytes()).replace(at, old.size(), arguments["new_text"].text()));
  return file.with_version("edited");
}

class Search {
 public:
  Search(const ToolContext& context, const std::string& pattern)
      : context_(context), pattern_(pattern, RE2::Quiet) {
    if (!pattern_.ok()) throw Error("the pattern is not a regular expression: " + pattern_.error());
  }

  ToolResult run(const std::string& path) {
    if (real_path(path).empty()) throw Error(format("there is no {}", path));
    visit(path, 0);
    if (lines_.size() > kMostMatches || is_late())
      lines_.emplace_back("[there may be more: narrow the search]");
    return {lines_.empty() ? "nothing matches" : join(lines_, "\n"), Source::kWorkspace};
  }

 private:
  bool is_late() const { return std::chrono::steady_clock::now() > deadline_; }

  void visit(const std::string& path, int depth) {
    if (lines_.size() > kMostMatches || depth > kMaxTreeDepth || is_late()) return;
    try {
      const std::optional<struct stat> status =
          status_at(AT_FDCWD, depth == 0 ? real_path(path) : path);
      const mode_t type = status ? status->st_mode : 0;
      if (S_ISREG(type)) return scan(path);
      Words names = S_ISDIR(type) ? list_directory(open_at(AT_FDCWD, path, O_PATH).get()) : Words();
      std::ranges::sort(names);
      for (const std::string& name : names) {
        if (!is_among(name, ".git node_modules"))
          visit(path == "." ? name : join_path(path, name), depth + 1);
      }
    } catch (const Error&) {
      return;  // Unreadable, redacted or too large.
    }
  }

  void scan(const std::string& path) {
    const File file(context_, path, O_RDONLY);
    const std::string& text = file.bytes();
    if (text.find('\0') != std::string::npos) return;
    for (size_t start = 0, number = 1; start < text.size() && lines_.size() <= kMostMatches;
         ++number) {
      const size_t end = std::min(text.find('\n', start), text.size());
      // Redact the line before cutting it, or a part of a secret would be left.
      if (RE2::PartialMatch({&text[start], end - start}, pattern_))
        lines_.push_back(format(
            "{}:{}: {}", path, number,
            context_.guards.redactor().text(text.substr(start, end - start)).substr(0, 300)));
      start = end + 1;
    }
  }

  const ToolContext& context_;
  RE2 pattern_;
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + context_.timeout();
  Words lines_;
};

ToolResult search(const ToolContext& context, const Value& arguments) {
  return Search(context, arguments["pattern"].text())
      .run(arguments["path"].is_null() ? "." : arguments["path"].text());
}

}  // namespace

void add_file_tools(Tools& tools, const ToolContext& context) {
  const auto add = [&](const char* name, const char* description, const Value& schema,
                       ToolResult (*act)(const ToolContext&, const Value&), bool writes) {
    if (context.has(name))
      tools.push_back({name, description, schema,
                       [&context, act](const Value& arguments, const std::string&) {
                         return act(context, arguments);
                       },
                       writes});
  };
  const Parameter path{"path", "string", "Relative to the workspace."};
  add("read_file", "Returns a file's text.",
      parameters({path,
                  {"line?", "integer", "The first line, from 1."},
                  {"count?", "integer", "How many lines."}}),
      read_lines, false);
  add("write_file",
      "Makes or replaces a file. It is refused if the file has changed since you last saw it.",
      parameters({path, {"content", "string", "All of its text."}}), write_whole, true);
  add("edit_file",
      "Replaces one passage of a file. It is refused if the file has changed since you last saw "
      "it.",
      parameters({path,
                  {"old_text", "string", "Exactly as it stands, once, in the file."},
                  {"new_text", "string", "What takes its place."}}),
      edit, true);
  add("search", "Lists the lines that match, in a file or beneath a directory.",
      parameters({{"pattern", "string", "A regular expression."},
                  {"path?", "string", "By default, the workspace."}}),
      search, false);
}

}  // namespace stockade::runtime
