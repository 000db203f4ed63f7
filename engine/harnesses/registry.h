#pragma once

#include "engine/context.h"
#include "policies/harness/harness.h"
#include "store/store.h"

namespace stockade::engine {

// The revisions of harnesses in a state directory, which never change, and their approvals.
class Registry {
 public:
  explicit Registry(const Context& context)
      : store_(context.store()), is_bounded_(context.keeper) {}

  // Returns what describes it. One that is there already stays as it is.
  Value save(const policies::Harness& harness, const std::string& by) const;
  // Each has its digest, name, by and time. Oldest first.
  Value::Array revisions() const { return listed("revisions"); }
  Value revision(const std::string& digest) const {
    return entry("revisions", digest);
  }  // Or null.
  // Throws unless it still has that digest.
  policies::Harness open(const std::string& digest) const;
  // False if the revision of its digest has a policy with another meaning today.
  bool is_stored_as_it_is(const policies::Harness& harness) const;

  // `path` is of the folder that it came from, if any. What a service's caller approves was held
  // only to that caller's bounds, and so counts only for callers that have bounds too.
  Value approve(const policies::Harness& harness, const std::vector<std::string>& grants,
                const std::string& path, const std::string& by) const;
  void withdraw(const std::string& digest) const;
  Value::Array approvals() const { return listed("approvals"); }
  Value anybodys_approval(const std::string& digest) const { return entry("approvals", digest); }
  Value approval(const std::string& digest) const;  // Null unless it counts for this caller.
  // Whether this caller must leave that harness's approvals alone.
  bool is_the_operators(const std::string& name) const;
  // The digest of each name's last approval, while that stands and counts.
  std::map<std::string, std::string> current() const;

 private:
  Fd lock_directory(const char* kind) const;
 Value entry(const char* kind, const std::string& digest) const;
  Value::Array listed(const char* kind) const;

  store::Store store_;
  bool is_bounded_;
};

}  // namespace stockade::engine
