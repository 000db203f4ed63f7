// The http_get tool.

#include <chrono>

#include "base/path.h"
#include "base/url.h"
#include "runtime/http_client.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

constexpr int kMostRedirects = 5;
constexpr size_t kLargestPage = 2 << 20;

std::string resolved(const std::string& base, const std::string& location) {
  Url url = Url::parse(base);
  if (location.starts_with("//")) return (url.is_secure ? "https:" : "http:") + location;
  if (location.starts_with("http://") || location.starts_with("https://")) return location;
  const std::string path = url.target.substr(0, url.target.find('?'));
  url.target = location.starts_with('?')
                   ? path + location
                   : join_path(path.empty() ? "/" : parent_path(path), location);
  return url.text();
}

// The gateway judges each step of a redirect as it does any request.
ToolResult get(std::string url, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (int redirects = 0;; ++redirects) {
    std::string body;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    const http::Head head = fetch({url, {{"Accept", "text/*, application/json, */*"}}, "", left},
                                  [&](const http::Head&, std::string_view bytes) {
                                    return body.append(bytes).size() < kLargestPage;
                                  });
    if (head.status / 100 == 3 && !head.first("location").empty() && redirects < kMostRedirects) {
      url = resolved(url, head.first("location"));
      continue;
    }
    if (body.find('\0') != std::string::npos)
      body = format("[{} bytes that are not text]", body.size());
    if (body.size() >= kLargestPage) body += "\n[the rest was not fetched]";
    return {format("HTTP {} from {}\n{}", head.status, url, body), Source::kWeb,
            head.status < 400 ? ToolResult::Outcome::kDone : ToolResult::Outcome::kNotDone};
  }
}

}  // namespace

void add_web_tool(Tools& tools, const ToolContext& context) {
  if (!context.has("http_get")) return;
  tools.push_back({"http_get", "Fetches a URL, if the task is granted its host.",
                   parameters({{"url", "string", "With http:// or https://."}}),
                   [&context](const Value& arguments, const std::string&) {
                     return get(arguments["url"].text(), context.timeout());
                   },
                   false, true});
}

}  // namespace stockade::runtime
