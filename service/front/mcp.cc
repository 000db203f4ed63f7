#include "service/front/mcp.h"

#include <unistd.h>

#include <future>
#include <list>

#include "base/json.h"
#include "base/text.h"
#include "policies/harness/schema.h"
#include "service/front/rejection.h"
#include "store/result.h"

namespace stockade::service {
namespace {

constexpr std::string_view kVersions = "2025-11-25 2025-06-18 2025-03-26 2024-11-05";
constexpr size_t kMostAtOnce = 64;
constexpr int kInvalidRequest = -32600;
constexpr int kNoMethod = -32601;
constexpr int kInvalidParameters = -32602;
constexpr int kInternalError = -32603;

constexpr std::string_view kOwnTools = R"([
  {"name": "shell", "description": "Runs a shell command in this session's sandbox, whose files last as long as the session.",
   "inputSchema": {"type": "object", "required": ["command"], "properties": {"command": {"type": "string"}, "time": {"type": "string", "description": "At most, such as 90s."}}}},
  {"name": "read_file", "description": "Returns the text of a file in the sandbox.", "annotations": {"readOnlyHint": true},
   "inputSchema": {"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}}}},
  {"name": "write_file", "description": "Makes or replaces a file in the sandbox.",
   "inputSchema": {"type": "object", "required": ["path", "content"], "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}}])";

constexpr std::string_view kVerdict =
    R"({"type": "object", "required": ["status", "id", "output", "checks"], "properties": {
  "status": {"type": "string", "description": "success only if every check passed."}, "id": {"type": "string"}, "digest": {"type": "string"},
  "reason": {"type": "string"}, "output": {"type": "string"}, "checks": {"type": "array", "items": {"type": "object"}}}})";

// A JSON-RPC error. A tool that fails is not one: it gives a result with isError.
struct RpcError : Error {
  RpcError(int number, const std::string& message) : Error(message, {}, number) {}
};

// As table[key], but null in place of an exception if a client sent something else than a table.
const Value& member(const Value& table, std::string_view key) {
  static const Value nothing;
  return table.is<Object>() ? table[key] : nothing;
}

Value tool_result(const std::string& text, bool is_error) {
  return Object{{"content", Value::Array{Object{{"type", "text"}, {"text", as_utf8(text)}}}},
                {"isError", is_error}};
}

std::string tool_name(const Value& harness) {
  const std::string& name = harness["name"].text();
  return is_among(name, "shell read_file write_file") ? "harness-" + name : name;
}

// A tool's arguments are an object, so an input of any other type is wrapped in one, as "input".
bool takes_object(const Value& harness) {
  return to_json(member(harness["approved"]["input_schema"], "type")) == R"("object")";
}

// A $ref would resolve wrongly once its schema is inside another, so such a schema is left out.
Value embeddable(const Value& schema) {
  if (to_json(schema).find(R"("$ref")") == std::string::npos) return schema;
  return Object{};
}

Value as_tool(const Value& harness) {
  const Value& approved = harness["approved"];
  Value input = Object{{"type", "string"}, {"description", "What to work on."}};
  if (!approved["input_schema"].is_null()) input = embeddable(approved["input_schema"]);
  input = Object{{"type", "object"}, {"properties", Object{{"input", input}}}};
  Value verdict = parse_json(kVerdict, "the verdict's schema");
  Value properties = verdict["properties"];
  if (!approved["output_schema"].is_null())
    properties.add("answer", embeddable(approved["output_schema"]));
  verdict.set("properties", properties);
  return Object{
      {"name", tool_name(harness)},
      {"description",
       format("{}{}Runs in a sandbox; its status is success only if its checks pass.",
              approved["description"].text(), approved["description"].text().empty() ? "" : " ")},
      {"inputSchema", takes_object(harness) ? approved["input_schema"] : input},
      {"outputSchema", verdict}};
}

bool is_live(const Value& task) {
  return !store::has_ended(store::status_named(task["status"].text()));
}

}  // namespace

bool McpSession::speaks(const std::string& version) {
  return is_among(version, kVersions);
}

Value McpSession::failure(const Value& id, int code, const std::string& message) {
  return Object{{"jsonrpc", "2.0"},
                {"id", id},
                {"error", Object{{"code", code}, {"message", as_utf8(message)}}}};
}

McpSession::Work McpSession::take(const Value& message) {
  const Value& id = member(message, "id");
  const Value& method = member(message, "method");
  const auto refuse = [&](int code, const char* why) {
    return [answer = failure(id.is<std::string>() || id.is<int64_t>() ? id : Value(), code, why)](
               const CallerCredentials&, const Notify&) { return answer; };
  };
  if (method.is_null() &&
      (!member(message, "result").is_null() || !member(message, "error").is_null()))
    return {};
  if (!method.is<std::string>() || to_json(member(message, "jsonrpc")) != R"("2.0")")
    return refuse(kInvalidRequest, "it is not one JSON-RPC 2.0 message");

  const std::scoped_lock lock(mutex_);
  std::erase_if(cancel_pipes_, [](const auto& entry) { return entry.second.expired(); });
  if (id.is_null()) {
    const auto found = cancel_pipes_.find(to_json(member(message["params"], "requestId")));
    if (const auto stop = method.text() == "notifications/cancelled" && found != cancel_pipes_.end()
                              ? found->second.lock()
                              : nullptr)
      stop->writer.close();
    return {};
  }
  if (cancel_pipes_.size() == kMostAtOnce)
    return refuse(kInternalError, "too many requests are under way");
  const auto stop = std::make_shared<Pipe>(make_pipe());
  cancel_pipes_[to_json(id)] = stop;
  return [this, message, stop](const CallerCredentials& credentials, const Notify& notify) {
    Value response;
    try {
      response = Object{{"jsonrpc", "2.0"},
                        {"id", message["id"]},
                        {"result", result_of(message, credentials, stop->reader.get(), notify)}};
    } catch (const Error& error) {
      response = failure(message["id"],
                         dynamic_cast<const RpcError*>(&error) ? error.code() : kInternalError,
                         error.what());
    }
    return is_readable(stop->reader.get()) ? Value() : response;
  };
}

Value McpSession::result_of(const Value& request, const CallerCredentials& credentials, int stop,
                            const Notify& notify) {
  const std::string& method = request["method"].text();
  const Value& parameters = request["params"];
  if (method == "ping") return Object{};
  if (method == "tools/list") return Object{{"tools", list_tools(credentials)}};
  if (method == "initialize") {
    const Value& wanted = member(parameters, "protocolVersion");
    return Object{
        {"protocolVersion",
         wanted.is<std::string>() && speaks(wanted.text()) ? wanted : split(kVersions, ' ')[0]},
        {"capabilities", Object{{"tools", Object{}}}},
        {"serverInfo", Object{{"name", "stockade"}, {"version", STOCKADE_VERSION}}}};
  }
  if (method != "tools/call") throw RpcError(kNoMethod, "there is no method " + method);
  if (!member(parameters, "name").is<std::string>())
    throw RpcError(kInvalidParameters, "no tool is named");
  const Value arguments = parameters["arguments"].is_null() ? Object{} : parameters["arguments"];
  int steps = 0;
  const auto progress = [&](const std::string& text) {
    if (const Value& token = member(parameters["_meta"], "progressToken"); !token.is_null())
      notify(Object{
          {"jsonrpc", "2.0"},
          {"method", "notifications/progress"},
          {"params", Object{{"progressToken", token}, {"progress", ++steps}, {"message", text}}}});
  };
  try {
    return call_tool(parameters["name"].text(), {credentials, arguments, stop, progress});
  } catch (const Rejection& rejection) {
    return tool_result(format("{}{}{}", rejection.what(),
                              rejection.cure().empty() ? "" : "; cure: ", rejection.cure()),
                       true);
  }
}

Value McpSession::call(const CallerCredentials& credentials, const char* operation,
                       const Object& parameters, const Value& body, int stop) const {
  const Value task = Value(parameters)["id"];
  return OperationCall(launcher_, credentials, operation, task.is_null() ? "" : task.text())
      .finish_as_json(parameters, body, stop);
}

Value McpSession::list_tools(const CallerCredentials& credentials) const {
  Value tools = parse_json(kOwnTools, "the tools");
  const Value listed = call(credentials, "list_harnesses", {});
  for (const Value& harness : listed["harnesses"].items()) {
    if (!harness["approved"].is_null()) tools.push(as_tool(harness));
  }
  return tools;
}

Value McpSession::call_tool(const std::string& name, const ToolCall& tool_call) {
  const Value own = parse_json(kOwnTools, "the tools");
  for (const Value& tool : own.items()) {
    if (tool["name"].text() != name) continue;
    if (const std::string objection =
            policies::Schema(tool["inputSchema"]).first_violation(tool_call.arguments);
        !objection.empty())
      return tool_result("the arguments: " + objection, true);
    const Value& given = tool_call.arguments;
    if (name == "shell")
      return run_in_sandbox(
          {{"command", Value::Array{"sh", "-c", given["command"]}}, {"time", given["time"]}},
          tool_call);
    if (name == "read_file")
      return run_in_sandbox({{"command", Value::Array{"cat", "--", given["path"]}}}, tool_call);
    return run_in_sandbox(
        {{"command", Value::Array{"sh", "-c",
                                  R"(mkdir -p -- "`dirname -- "$0"`" && cat >"$0" && echo written)",
                                  given["path"]}},
         {"stdin", given["content"]}},
        tool_call);
  }
  const Value listed = call(tool_call.credentials, "list_harnesses", {});
  for (const Value& harness : listed["harnesses"].items()) {
    if (!harness["approved"].is_null() && tool_name(harness) == name)
      return run_harness(harness, tool_call);
  }
  throw RpcError(kInvalidParameters, "there is no tool " + name);
}

Value McpSession::await(const std::string& id, const char* until, const ToolCall& tool_call) const {
  constexpr int kSecondsToStart = 30;
  const bool awaits_start = std::string_view(until) == "started";
  for (int seconds = 0;; ++seconds) {
    Value task =
        call(tool_call.credentials, "show_task",
             {{"id", id}, {"wait", std::min(seconds, 1)}, {"until", until}}, {}, tool_call.stop);
    if (awaits_start ? task["status"].text() != "queued" : !is_live(task)) return task;
    if (awaits_start && seconds == kSecondsToStart)
      throw Rejection(ErrorKind::kBusy, format("the sandbox, task {}, is still queued", id),
                      "end other sessions or tasks, and call again");
    tool_call.progress(
        format("task {} is {}{}", id, task["status"].text(),
               task["waiting_for"].is<std::string>() ? " for " + task["waiting_for"].text() : ""));
  }
}

Value McpSession::run_harness(const Value& harness, const ToolCall& tool_call) const {
  const Value input =
      takes_object(harness) ? tool_call.arguments : member(tool_call.arguments, "input");
  const std::string id = call(tool_call.credentials, "create_task", {},
                              Object{{"harness", harness["name"]},
                                     {"digest", harness["approved"]["digest"]},
                                     {"input", input}})["id"]
                             .text();
  Value task;
  try {
    task = await(id, "ended", tool_call);
  } catch (const Rejection&) {
    if (is_readable(tool_call.stop))
      call(tool_call.credentials, "cancel_task", {{"id", id}}, Object{});
    throw;
  }
  const std::string& status = task["status"].text();
  Value verdict = Object{{"status", status},
                         {"id", id},
                         {"digest", task["digest"]},
                         {"reason", task["reason"]},
                         {"output", task["output"].is_null() ? "" : task["output"]},
                         {"checks", task["checks"]}};
  if (status == "success" && !harness["approved"]["output_schema"].is_null())
    verdict.add("answer", parse_json(task["output"].text(), "the answer"));
  Value result = tool_result(to_json(verdict), store::Result::from(task).run_exit_code() != 0);
  result.add("structuredContent", std::move(verdict));
  return result;
}

// Returns the id of the session's sandbox, which is started on first use. If it has ended, one call
// fails so that the client learns that its files are gone, and the next call starts a new one.
std::string McpSession::sandbox(const ToolCall& tool_call) {
  const std::scoped_lock lock(sandbox_mutex_);
  if (sandbox_.empty())
    sandbox_ = call(tool_call.credentials, "create_task", {},
                    Object{{"labels", Object{{"mcp", "session"}}}})["id"]
                   .text();
  const Value task = await(sandbox_, "started", tool_call);
  if (is_live(task)) return sandbox_;
  throw Rejection(ErrorKind::kConflict,
                  format("the sandbox, task {}, is {}: {}", std::exchange(sandbox_, {}),
                         task["status"].text(), task["reason"].text()),
                  task["cure"].text().empty() ? "call again, for a new one" : task["cure"].text());
}

Value McpSession::run_in_sandbox(const Object& exec, const ToolCall& tool_call) {
  const std::string id = sandbox(tool_call);
  auto running = std::async(std::launch::async, [&] {
    return call(tool_call.credentials, "exec", {{"id", id}}, exec, tool_call.stop);
  });
  while (running.wait_for(std::chrono::seconds(1)) == std::future_status::timeout)
    tool_call.progress("the command is running");
  const Value ended = running.get();
  const Value& result = ended["result"];
  const bool has_failed = to_json(result["exit_code"]) != "0";
  Value answer = tool_result(format("{}{}{}{}", ended["stdout"].text(), ended["stderr"].text(),
                                    ended["truncated"].flag() ? "\n[the rest was not kept]" : "",
                                    has_failed ? format("\n[{}]", result["reason"].text()) : ""),
                             has_failed);
  answer.add("_meta", Object{{"stockade/task", id}});
  return answer;
}

void McpSession::close(const CallerCredentials& credentials) {
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, weak] : cancel_pipes_) {
      if (const auto stop = weak.lock()) stop->writer.close();
    }
  }
  const std::scoped_lock lock(sandbox_mutex_);
  if (!sandbox_.empty())
    call(credentials, "cancel_task", {{"id", std::exchange(sandbox_, {})}}, Object{});
}

void serve_stdio(LauncherLink& launcher) {
  constexpr size_t kLongestLine = 4 << 20;
  McpSession session(launcher);
  std::mutex stdout_mutex;
  const McpSession::Notify say = [&](const Value& message) {
    const std::scoped_lock lock(stdout_mutex);
    if (!message.is_null()) write_all(STDOUT_FILENO, to_json(message) + "\n");
  };
  std::list<std::future<void>> under_way;
  const auto take = [&](const std::string& line) {
    std::erase_if(under_way, [](const auto& one) {
      return one.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    try {
      if (line.size() > kLongestLine) throw Error("the message is longer than 4MiB");
      const Value message = trim(line).empty() ? Value() : parse_json(line, "the message");
      McpSession::Work work = trim(line).empty() ? nullptr : session.take(message);
      if (work && to_json(member(message, "method")) != R"("tools/call")")
        return say(work({}, say));
      if (work)
        under_way.push_back(std::async(
            std::launch::async,
            [&say, work = std::move(work)]() mutable { say(std::exchange(work, {})({}, say)); }));
    } catch (const Error& error) {
      say(McpSession::failure({}, McpSession::kParseError, error.what()));
    }
  };
  take(for_each_line(STDIN_FILENO, take));
  under_way.clear();
  session.close({});
}

}  // namespace stockade::service
