#pragma once

#include <string>

#include "engine/context.h"

namespace stockade::engine {

struct ReportRequest {
  std::string task;
  // Leave out the harness's files, and whatever its checks keep from its agent.
  bool omits_definition = false;
};

struct ReportResult {
  std::string id;
  std::string page;  // One HTML page, with no script and nothing to fetch.
};

// Makes a page of all that is known of a task, which may still be running.
ReportResult report_task(const Context& context, const ReportRequest& request);

}  // namespace stockade::engine
