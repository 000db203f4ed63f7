#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"
#include "store/store.h"

namespace stockade::engine {

// The saved revisions of harnesses in a state directory, and their approvals. A revision is named
// by its digest.
//
// Records are returned as the JSON objects that are stored. A revision's record has "digest",
// "name", "by" and "time". An approval's record also has "path", "grants" and "bounded", and
// "superseded" once a later revision of that name is approved.
//
// A caller of the service is bounded: it can approve only what its own rights allow, and its tasks
// are held to those rights. Its approval therefore counts only for other bounded callers.
class Registry {
 public:
  explicit Registry(const Context& context)
      : store_(context.local_store()), is_bounded_(context.service_user) {}

  // Saves a revision and returns its record. If the revision exists, its record is kept.
  Value save(const policies::Harness& harness, const std::string& by) const;
  Value::Array revisions() const { return listed("revisions"); }  // Oldest first.
  // Returns the revision's record, or null.
  Value revision(const std::string& digest) const { return entry("revisions", digest); }
  // Loads a revision. Throws if its files no longer have that digest.
  policies::Harness open(const std::string& digest) const;
  // False if the saved revision with this harness's digest has a policy with another meaning today.
  bool matches_saved_revision(const policies::Harness& harness) const;

  // Saves and approves a revision, and returns the approval's record. `path` is the folder that the
  // harness came from, or "".
  Value approve(const policies::Harness& harness, const std::vector<std::string>& grants,
                const std::string& path, const std::string& by) const;
  void withdraw(const std::string& digest) const;
  Value::Array approvals() const { return listed("approvals"); }  // Oldest first.
  // Returns the approval's record whoever made it, or null.
  Value approval_by_anyone(const std::string& digest) const { return entry("approvals", digest); }
  // Returns the approval's record if it counts for this caller, or null.
  Value approval(const std::string& digest) const;
  // Whether this caller is bounded and the operator has approved a harness of that name. The caller
  // must then leave that name's approvals alone.
  bool is_reserved_by_operator(const std::string& name) const;
  // Maps each name to the digest that was approved last, if that approval stands and counts for
  // this caller.
  std::map<std::string, std::string> current() const;

 private:
  Fd lock_directory(const char* kind) const;
  Value entry(const char* kind, const std::string& digest) const;
  Value::Array listed(const char* kind) const;

  store::Store store_;
  bool is_bounded_;
};

}  // namespace stockade::engine
