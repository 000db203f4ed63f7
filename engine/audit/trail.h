#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/harnesses/check_redactor.h"
#include "store/file_use.h"
#include "store/task_record.h"

namespace stockade::engine {

// One thing that a task reached or was refused. Repeats are folded into one finding.
struct Finding {
  // From the most surprising to the least.
  enum class Kind : uint8_t { kDenied, kPrivate, kHost, kRequest, kProgram, kFile, kFailed };
  static constexpr auto kKindNames = std::to_array<std::string_view>(
      {"denied", "private", "hosts", "requests", "programs", "files", "failed"});

  Kind kind;
  store::use::Bits access = 0;  // How a file was used.
  store::use::Bits uncertain =
      0;  // The part of `access` that the host or another task may have done.
  // The process and time of the first use. For a file that was changed, of the first change.
  std::optional<pid_t> pid;
  int64_t time = 0;
  std::string subject;  // A path, a host with its port, a request, or what was denied.
  Value details;        // The other members of the JSON form, which depend on `kind`.

  Value to_value() const;
};

// A task's audit trail: the findings and measurements in its journals, over all of its runs.
class Trail {
 public:
  // The task's use of resources at one time.
  struct Sample {
    int64_t time;
    uint64_t memory_bytes;
    uint64_t cpu_ms;
  };
  // An event that is no finding, such as a change of state or the operator's answer.
  struct TimelineEvent {
    int64_t time;
    std::string text;
  };
  // One start of the task. A resumed task has several.
  struct Run {
    Value policy;          // The policy in force, with its defaults filled in.
    Value network_config;  // The providers and credentials that the run was given.
    store::Result result;
    std::vector<Value> notes;  // The agent loop's entries on its adapter and on rejected settings.
    std::set<std::string> model_revisions;
    std::set<std::string> hosts_looked_up;  // The names in DNS questions that went outside.
    std::vector<store::Usage> check_usages;
    std::string level;        // The audit level, or "" if the run had no audit.
    bool holds_calls = true;  // System calls were intercepted, so uses of sockets were seen.
    // If set, opens were seen only beneath these paths, and not beneath `unwatched`.
    std::optional<std::vector<std::string>> watched;
    std::vector<std::string> unwatched;
    bool is_setting_up = false;
    bool has_run = false;
    bool is_audited_to_end = false;
    uint64_t lost_events = 0;
    uint64_t largest_reserved_tokens = 0;
    double largest_reserved_cost = 0;
  };
  // Called with each new finding, and again with each new kind of access to a known file.
  using OnFinding = std::function<void(const Finding&)>;

  // Reads all the journals, and throws if one is damaged. With `redacts_checks`, the trail has only
  // as much of a harness's checks as its agent is told.
  explicit Trail(const store::TaskRecord& record, OnFinding on_finding = nullptr,
                 bool redacts_checks = false);

  // Reads the events that have been written since the last call.
  void read_new_events();

  const store::Definition& definition() const { return definition_; }
  const std::deque<Finding>& findings() const { return findings_; }  // Oldest first.
  const std::vector<Run>& runs() const { return runs_; }
  const std::vector<Sample>& samples() const { return samples_; }
  const std::vector<TimelineEvent>& moments() const { return moments_; }
  const store::Result& result() const { return runs_.back().result; }
  // Whether the finding is a credential file that was shown to a task with a provider.
  bool is_exposed(const Finding& finding) const;
  uint64_t changes() const { return changes_; }  // The length of the change list.
  bool has_files() const;                        // Whether every run's audit level included files.
  // The paths beneath which every run saw opens, or nothing if opens were seen everywhere.
  std::optional<std::set<std::string>> watched() const;
  std::set<std::string> unwatched() const;  // Granted paths where some run did not see opens.
  // The reasons why events are missing. Empty if the audit is complete so far.
  std::vector<std::string> losses() const;
  uint64_t lost_events() const;

 private:
  void take(const Value& event);
  void take_exposed(const Value& found);
  void take_audit(const Value& event);
  void take_transition(const Value& event);
  void take_network(const std::string& type, const Value& event);
  void take_connection(const Value& event, bool is_inbound);
  void take_peer(const Value& event);
  void take_request(const Value& event);
  void take_files(const Value& event);
  void take_file(Finding found, const Value& entry);
  void take_denials(const Value& result);
  void take_moment(const std::string& type, const Value& event);
  // Returns the finding with that key, and adds `finding` if there is none. An empty key always
  // adds.
  Finding& add(const std::string& key, Finding finding, const Value& source);
  void settle_open_files();

  store::Definition definition_;
  OnFinding on_finding_;
  std::optional<CheckRedactor> redactor_;
  Fd journal_;
  int64_t now_ = 0;  // The time of the event being read.
  uint64_t changes_ = 0;
  std::deque<Finding> findings_;
  std::unordered_map<std::string, Finding*> by_key_;
  std::map<int64_t, Finding*> by_number_;  // Open connections and requests.
  std::vector<Run> runs_;
  std::set<std::string> exposed_;  // Patterns for the exposed files' paths in the sandbox.
  std::vector<Sample> samples_;
  std::vector<TimelineEvent> moments_;
  std::set<std::string> losses_;
};

}  // namespace stockade::engine
