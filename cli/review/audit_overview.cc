#include "cli/review/audit_overview.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/path.h"
#include "base/text.h"
#include "engine/audit/finding_text.h"

namespace stockade::cli {
namespace {

using engine::counted;
using engine::Finding;
using engine::Trail;
using engine::Zone;

constexpr size_t kMostLines = 22;  // Lines beneath the heading.
constexpr size_t kLongestLine = 160;

struct Section {
  const char* label;
  const char* filter;  // The flags that list the whole section.
  std::vector<std::string> lines;
};

std::string shortened(const std::string& line) {
  if (line.size() <= kLongestLine) return line;
  size_t size = kLongestLine;
  while ((line[size] & 0xc0) == 0x80) --size;
  return line.substr(0, size) + "...";
}

// Sums up paths: a single path by its name, and several by the directory that holds them all.
class PathSummary {
 public:
  void add(const std::string& path) {
    if (count_++ == 0) top_ = path;
    while (!top_.empty() && !path_within(path, top_)) top_ = parent_path(top_);
  }
  size_t count() const { return count_; }
  std::string text() const {
    return count_ == 1 ? printable(top_)
                       : format("{} in {}", counted(count_, "path"), printable(top_));
  }

 private:
  size_t count_ = 0;
  std::string top_;
};

class Overview {
 public:
  explicit Overview(const Trail& trail) : trail_(trail), zones_(trail.definition()) {}

  void add(const Finding& finding) {
    const std::string verb = verb_of(finding);
    if (trail_.is_exposed(finding))
      lines_["exposed"].push_back(
          format("{}, a credential file: {}", printable(finding.subject), verb));
    if (finding.kind == Finding::Kind::kFile) return add_file(finding);
    if (finding.kind == Finding::Kind::kProgram) {
      ++programs_[base_name(finding.subject)];
      return;
    }
    if (finding.kind == Finding::Kind::kDenied && finding.details["routine"].flag())
      return routine_.push_back(printable(finding.subject));
    // Programs search the system's directories all the time, so those failures are listed last.
    const bool is_system_miss =
        finding.kind == Finding::Kind::kFailed && zones_.of(finding.subject) == Zone::kSystem;
    const std::string cure =
        finding.kind == Finding::Kind::kDenied ? finding.details["cure"].text() : "";
    lines_[is_system_miss ? "system misses" : verb].push_back(
        description_of(finding) + (cure.empty() ? "" : format(" (cure: {})", printable(cure))));
  }

  std::vector<Section> sections() {
    std::ranges::move(lines_["system misses"], std::back_inserter(lines_["failed"]));
    if (!routine_.empty())
      lines_["denied"].push_back("calls that programs try and do without: " + join(routine_, ", "));
    for (const auto& [zone, paths] : scratch_)
      lines_["wrote"].push_back(paths.text() + ", which the task has to itself");
    std::vector<std::string> reads;
    reads.reserve(granted_reads_.size());
    for (const auto& [top, paths] : granted_reads_) reads.push_back(paths.text());
    return {{"exposed", "--json", lines_["exposed"]},
            {"denied", "--kind denied", lines_["denied"]},
            {"private", "--kind private", lines_["private"]},
            {"wrote", "--access write --access delete", lines_["wrote"]},
            {"hosts", "--kind hosts", lines_["host"]},
            {"requests", "--kind requests", lines_["request"]},
            {"read", "--access read", reads},
            {"failed", "--kind failed", lines_["failed"]},
            {"workspace", "", workspace_line()},
            {"uncertain", "", uncertain_line()},
            {"programs", "", program_line()},
            {"other", "",
             system_reads_ ? std::vector{counted(system_reads_, "path") +
                                         " read, of the system's and the task's own"}
                           : std::vector<std::string>()}};
  }

 private:
  void add_file(const Finding& file) {
    const Zone zone = zones_.of(file.subject);
    if (file.uncertain != 0) ++uncertain_;
    const bool is_change = (file.access & (store::use::kWrite | store::use::kDelete)) != 0;
    const std::string top = file.subject.substr(0, file.subject.find('/', 1));
    if (zone == Zone::kWorkspace) {
      for (const std::string_view name : store::use::names_of(file.access)) ++workspace_[name];
    } else if (is_change && zone == Zone::kScratch) {
      scratch_[top].add(file.subject);
    } else if (is_change) {
      lines_["wrote"].push_back(printable(file.subject) +
                                (file.access & store::use::kDelete ? " (deleted)" : "") +
                                doubt_of(file));
    } else if (zone == Zone::kGranted && (file.access & store::use::kOpen)) {
      lines_["wrote"].push_back(printable(file.subject) + " (still open, perhaps only to read)");
    } else if (zone == Zone::kGranted) {
      granted_reads_[parent_path(file.subject)].add(file.subject);
    } else {
      ++system_reads_;
    }
  }

  std::vector<std::string> workspace_line() const {
    constexpr std::array kWords = {"read", "written", "run", "deleted", "open"};
    std::vector<std::string> counts;
    for (size_t index = 0; index < kWords.size(); ++index) {
      if (const auto count = workspace_.find(store::use::kNames.at(index));
          count != workspace_.end())
        counts.push_back(format("{} {}", count->second, kWords.at(index)));
    }
    return counts.empty() ? counts : std::vector{join(counts, ", ")};
  }

  std::vector<std::string> uncertain_line() const {
    if (uncertain_ == 0) return {};
    return {counted(uncertain_, "path") +
            " may have been used by the host or another task instead"};
  }

  std::vector<std::string> program_line() const {
    std::vector<std::string> names;
    size_t total = 0;
    for (const auto& [name, count] : programs_) {
      total += count;
      names.push_back(printable(name) + (count > 1 ? format(" ({})", count) : ""));
    }
    return names.empty() ? names : std::vector{format("{} started: {}", total, join(names, ", "))};
  }

  const Trail& trail_;
  engine::Zones zones_;
  std::map<std::string, std::vector<std::string>> lines_;
  std::vector<std::string> routine_;
  std::map<std::string, PathSummary> scratch_;
  std::map<std::string, PathSummary> granted_reads_;
  std::map<std::string_view, size_t> workspace_;
  std::map<std::string, size_t> programs_;
  size_t system_reads_ = 0;
  size_t uncertain_ = 0;
};

}  // namespace

std::string overview_of(const Trail& trail, const std::vector<const Finding*>& findings) {
  Overview overview(trail);
  for (const Finding* finding : findings) overview.add(*finding);
  const std::vector<Section> sections = overview.sections();
  const auto height = [&](size_t most) {
    size_t lines = 0;
    for (const Section& section : sections) lines += std::min(most, section.lines.size());
    return lines;
  };
  size_t most = kMostLines;
  while (most > 2 && height(most) > kMostLines) --most;

  const store::Result& task = trail.result();
  std::string text = format("Task {}, {}. The audit is {}.\n", task.id,
                            store::status_name(task.status), completeness_of(trail));
  for (const Section& section : sections) {
    const size_t count = section.lines.size();
    for (size_t index = 0; index < std::min(most, count); ++index) {
      const bool is_rest = index + 1 == most && count > most;
      text += format("{:<11}{}\n", index == 0 ? section.label : "",
                     is_rest ? format("and {} more: {}", count - index, section.filter)
                             : shortened(section.lines[index]));
    }
  }
  return text;
}

}  // namespace stockade::cli
