#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/harnesses/check_redactor.h"
#include "store/file_use.h"
#include "store/task_record.h"

namespace stockade::engine {

// One thing that a task reached or was refused, however often.
struct Finding {
  // From the most surprising to the least.
  enum class Kind : uint8_t { kDenied, kPrivate, kHost, kRequest, kProgram, kFile, kFailed };
  static constexpr auto kKindNames = std::to_array<std::string_view>(
      {"denied", "private", "hosts", "requests", "programs", "files", "failed"});

  Kind kind;
  store::use::Bits access = 0;  // Of a file.
  store::use::Bits uncertain =
      0;  // The part of it that may have been the host's, or another task's.
  std::optional<pid_t> pid;
  int64_t time =
      0;  // With the pid, of the first; for a file that was changed, of its first change.
  std::string subject;  // A path, a host with its port, a request, or what was denied.
  Value details;        // The rest of its members in JSON.

  Value to_value() const;
};

// What a task's journals say that it reached, over all of its runs.
class Trail {
 public:
  struct Sample {
    int64_t time;
    uint64_t memory_bytes;
    uint64_t cpu_ms;
  };
  // An event that is no finding, such as a change of state or the operator's answer.
  struct Moment {
    int64_t time;
    std::string text;
  };
  struct Run {
    Value policy;  // With every key.
    Value wiring;
    store::Result result;
    std::vector<Value> notes;  // The loop's entries on its adapter and rejected settings.
    std::set<std::string> model_revisions;
    std::set<std::string> hosts_looked_up;  // In DNS questions that went outside.
    std::vector<store::Usage> of_checks;
    std::string level;        // Empty if it had no audit.
    bool holds_calls = true;  // So it saw connections to sockets by their paths.
    // If opens were seen in some places only: beneath the first, except beneath the second.
    std::optional<std::vector<std::string>> watched;
    std::vector<std::string> unwatched;
    bool is_setting_up = false;
    bool has_run = false;
    bool is_audited_to_end = false;
    uint64_t lost_events = 0;
    uint64_t largest_reserved_tokens = 0;
    double largest_reserved_cost = 0;
  };
  // Called with a finding that is new, or with what is new of a file's access.
  using OnNews = std::function<void(const Finding&)>;

  explicit Trail(const store::TaskRecord& record, OnNews on_news = nullptr,
                 bool redacts_checks = false);

  // Takes the events that have been written since the last time.
  void read_new_events();

  const store::Definition& definition() const { return definition_; }
  const std::deque<Finding>& findings() const { return findings_; }  // As first seen.
  const std::vector<Run>& runs() const { return runs_; }
  const std::vector<Sample>& samples() const { return samples_; }
  const std::vector<Moment>& moments() const { return moments_; }
  const store::Result& result() const { return runs_.back().result; }
  // Whether it is a credential file that was shown to a task with a provider.
  bool is_exposed(const Finding& finding) const;
  uint64_t changes() const { return changes_; }
  bool has_files() const;  // Every run's level included them.
  // Where every run saw opens; nothing if that is everywhere.
  std::optional<std::set<std::string>> watched() const;
  std::set<std::string> unwatched() const;  // Grants, or parts of them, where some run did not.
  // Why it is not whole; nothing, if it is so far.
  std::vector<std::string> losses() const;
  uint64_t lost_events() const;

 private:
  void take(const Value& event);
  void take_exposed(const Value& found);
  void take_audit(const Value& event);
  void take_transition(const Value& event);
  void take_network(const std::string& type, const Value& event);
  void take_connection(const Value& event, bool is_inbound);
  void take_request(const Value& event);
  void take_files(const Value& event);
  void take_file(Finding found, const Value& entry);
  void take_denials(const Value& result);
  void take_moment(const std::string& type, const Value& event);
  // An empty key makes one that nothing else folds into.
  Finding& add(const std::string& key, Finding finding, const Value& source);
  void settle_open_files();

  store::Definition definition_;
  OnNews on_news_;
  std::optional<CheckRedactor> redactor_;
  Fd journal_;
  int64_t now_ = 0;  // The time of the event at hand.
  uint64_t changes_ = 0;
  std::deque<Finding> findings_;
  std::unordered_map<std::string, Finding*> by_key_;
  std::map<int64_t, Finding*> by_number_;  // Open connections and requests.
  std::vector<Run> runs_;
  std::set<std::string> exposed_;  // As patterns of paths inside.
  std::vector<Sample> samples_;
  std::vector<Moment> moments_;
  std::set<std::string> losses_;
};

}  // namespace stockade::engine
