#include "engine/run/host_findings.h"

#include "policies/document.h"

namespace stockade::engine {
namespace {

void add_files_and_variables(const HostFindings& found, policies::Policy& policy) {
  policies::FilePolicy& files = policy.files;
  files.read.insert(found.read.begin(), found.read.end());
  files.read_if_present.insert(found.read_if_present.begin(), found.read_if_present.end());
  files.caches.insert(found.caches.begin(), found.caches.end());
  files.hide.insert(found.hide.begin(), found.hide.end());
  files.expose.insert(found.expose.begin(), found.expose.end());
  for (const auto& [path, text] : found.create) files.create[path] = text;
  for (const auto& [name, value] : found.env) policy.process.env[name] = value;
}

}  // namespace

void HostFindings::add_to(policies::Policy& policy) const {
  add_files_and_variables(*this, policy);
  for (const std::string& endpoint : service_endpoints)
    policy.network.deny.insert(policies::Target::parse(endpoint));
}

Value HostFindings::to_value() const {
  Value document = Object{};
  // Spelling a policy visits every key, which would slow the usual start, where nothing is found.
  if (!read.empty() || !read_if_present.empty() || !caches.empty() || !hide.empty() ||
      !expose.empty() || !create.empty() || !env.empty()) {
    policies::Policy alone;
    add_files_and_variables(*this, alone);
    document = policies::canonical_document(alone);
  }
  if (!service_endpoints.empty())
    document.set("network", Object{{"deny", Value::list(service_endpoints)}});
  return document;
}

}  // namespace stockade::engine
