#pragma once

#include "client/context.h"
#include "policies/harness/harness.h"
#include "records/store.h"

namespace stockade {

// The revisions of harnesses in a state directory, which never change, and their approvals.
class Registry {
 public:
  explicit Registry(const Context& context) : store_(context.home.state) {}

  // Returns what describes it. One that is there already stays as it is.
  Value save(const Harness& harness, const std::string& by) const;
  // Each has its digest, name, by and time. Oldest first.
  Value::Array revisions() const { return listed("revisions"); }
  Value revision(const std::string& digest) const {
    return entry("revisions", digest);
  }  // Or null.
  // Throws unless it still has that digest.
  Harness open(const std::string& digest) const;

  // `path` is of the folder that it came from, if any.
  Value approve(const Harness& harness, const std::vector<std::string>& grants,
                const std::string& path, const std::string& by) const;
  void withdraw(const std::string& digest) const;
  Value::Array approvals() const { return listed("approvals"); }
  Value approval(const std::string& digest) const {
    return entry("approvals", digest);
  }  // Or null.
  // The digest of each name's latest approval that has a revision.
  std::map<std::string, std::string> current() const;

 private:
  Value entry(const char* kind, const std::string& digest) const;
  Value::Array listed(const char* kind) const;

  Store store_;
};

}  // namespace stockade
