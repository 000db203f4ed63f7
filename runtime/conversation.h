#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/value.h"
#include "runtime/sources.h"
#include "runtime/supervisor_client.h"

namespace stockade::runtime {

// The agent loop's state, derived from a list of entries. The supervisor records each entry before
// it takes effect here, so a resumed task that loads the entries is where the last run stopped.
class Conversation {
 public:
  explicit Conversation(SupervisorClient& supervisor) : supervisor_(supervisor) {}

  // Applies the entries of earlier runs.
  void load(int file);
  // Both record an entry and apply it. say() makes a "said" entry.
  void add(Object entry);
  void say(Source source, const std::string& text, const Value& inbox_id = {});

  // What the model is shown: "said", "reply", "result" and "summary" entries.
  const std::deque<Value>& context() const { return context_; }
  uint64_t tokens() const { return tokens_; }  // An estimate of the context's size.
  // The least trusted source of anything in the context.
  Source lowest_trust() const;
  bool is_new() const { return lineage_.empty(); }
  // A random id that all runs of this conversation share.
  const std::string& lineage() const { return lineage_; }
  uint64_t replies() const { return replies_; }
  uint64_t turns_in(const std::string& run) const { return run == run_ ? turns_ : 0; }
  bool is_in(const std::string& run) const { return run == run_; }

  // Returns the messages that an earlier run received but never showed to the model.
  std::vector<Value> take_unread() { return std::exchange(unread_, {}); }
  // The last reply's calls that have no result.
  std::vector<Value> unanswered() const;
  bool was_begun(const std::string& call) const { return begun_.contains(call); }
  bool knows_call(const std::string& id) const { return call_ids_.contains(id); }
  // How often a call with this tool and these arguments has succeeded.
  uint64_t times_done(const std::string& signature) const;
  // Returns a digest of the file as the model last saw it, or "" if the model has not seen it.
  std::string version_of(const std::string& path) const;
  void note_version(const std::string& path, const std::string& version) {
    versions_[path] = version;
  }
  // The names of the settings that the provider has refused.
  const std::set<std::string>& rejected() const { return rejected_; }
  // The commands of the jobs since the loop last started.
  const std::vector<std::string>& jobs() const { return jobs_; }
  size_t jobs_ever() const { return jobs_ever_; }

 private:
  void apply(const Value& entry);
  void apply_result(const Value& entry);
  void apply_summary(const Value& entry);

  SupervisorClient& supervisor_;
  std::deque<Value> context_;
  uint64_t tokens_ = 0;
  std::string lineage_;
  std::string run_;
  uint64_t replies_ = 0;
  uint64_t turns_ = 0;
  std::vector<Value> unread_;
  std::map<std::string, std::string> begun_;  // The signature of each call under way.
  std::set<std::string> call_ids_;
  std::map<std::string, uint64_t> done_;
  std::map<std::string, std::string> versions_;
  std::set<std::string> rejected_;
  std::vector<std::string> jobs_;
  size_t jobs_ever_ = 0;
};

// Calls `take` with each entry of a conversation's file.
void for_each_entry(int file, const std::function<void(const Value&)>& take);

// Estimates an entry's size in tokens, erring high.
uint64_t tokens_in(const Value& entry);

}  // namespace stockade::runtime
