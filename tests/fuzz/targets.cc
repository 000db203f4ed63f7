#include "tests/fuzz/targets.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>

#include "client/images/tool/extractor.h"
#include "client/lab/rows.h"
#include "client/lab/toml_editor.h"
#include "common/channel.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/folder.h"
#include "common/json.h"
#include "common/requests.h"
#include "common/text.h"
#include "common/tree.h"
#include "common/value.h"
#include "gateway/dns/names.h"
#include "gateway/greeting.h"
#include "gateway/http/parser.h"
#include "gateway/models/reply.h"
#include "gateway/models/request.h"
#include "policies/config.h"
#include "policies/document.h"
#include "policies/harness/harness.h"
#include "policies/syntax.h"
#include "records/journal/verify.h"
#include "records/result.h"

namespace stockade::test {
namespace {

void need(bool holds) {
  if (!holds) std::abort();
}

// The first byte says where to cut, since a parser must not care.
std::vector<std::string> pieces_of(std::string_view bytes) {
  std::vector<std::string> pieces;
  for (size_t at = 1; at < bytes.size(); at += pieces.back().size())
    pieces.emplace_back(bytes.substr(at, 1 + static_cast<unsigned char>(bytes[0])));
  return pieces;
}

// What is accepted must have one spelling, which means the same.
void policy(std::string_view bytes) {
  Policy read;
  merge_document(read, parse_definition(bytes, "policy"), "policy");
  check_consistency(read);
  Policy again;
  try {
    merge_document(again, parse_byte_json(to_byte_json(canonical_document(read))), "canonical");
  } catch (const Error&) {
    need(false);
  }
  need(policy_digest(again) == policy_digest(read));
}

// Its three files, set apart by form feeds.
void harness(std::string_view bytes) {
  Folder folder;
  const std::vector<std::string_view> texts = split(bytes, '\f');
  const std::array names = {"agent.toml", "acceptance.toml", "policy.toml"};
  for (size_t index = 0; index < std::min(texts.size(), names.size()); ++index)
    folder.files[names[index]].bytes = texts[index];
  Harness::from(folder, "harness").asks(Config(), Harness::Judged::kByCallerToo);
}

// A file, a form feed, and a file with what it is to mean.
void edit(std::string_view bytes) {
  const std::vector<std::string_view> texts = split(bytes, '\f');
  if (texts.size() == 2) rewritten_toml(texts[0], parse_definition(texts[1], "wanted"), "file");
}

void dataset(std::string_view bytes) {
  for_each_row(sealed_file("cases", bytes).get(), "cases", [](const Value& row) { row.members(); });
}

void control(std::string_view bytes) {
  auto [ours, theirs] = make_socket_pair();
  const std::array<uint32_t, 2> header = {Channel::kVersion, static_cast<uint32_t>(bytes.size())};
  if (bytes.starts_with('{'))
    write_all(theirs.get(), {reinterpret_cast<const char*>(header.data()), sizeof header});
  write_all(theirs.get(), bytes.substr(0, 60'000));
  theirs.close();
  Channel channel(std::move(ours));
  while (const std::optional<Message> message = channel.receive()) {
    if (message->type == request::kRun) RunRequest::from(message->body);
    if (message->type == request::kExec) ExecRequest::from(message->body);
    if (message->type == reply::kEnded) Result::from(message->body["result"]).to_value();
  }
}

void dns(std::string_view bytes) {
  const std::optional<Query> query = Query::parse(bytes);
  if (!query) return;
  normal_host(query->name());
  need(query->reply(Query::Code::kFine, kLoopback4).substr(0, 2) == bytes.substr(0, 2));
}

void hello(std::string_view bytes) {
  static Tls tls("");
  Greeting::in(bytes, tls);
}

void http(std::string_view bytes) {
  const std::unique_ptr<Parser> parser =
      bytes.find("HTTP/") == 1 ? Parser::of_reply(false) : Parser::of_request();
  std::string waiting;
  for (const std::string& piece : pieces_of(bytes)) {
    waiting += piece;
    if (!parser->has_head()) parser->take_head(waiting);
    while (parser->has_head() && !parser->is_whole() && !parser->take_body(waiting).empty()) {
    }
  }
  if (!parser->is_whole()) parser->take_end();
  for (const Header& header : parser->head().headers)
    need((header.name + header.value).find_first_of("\r\n") == std::string::npos);
  endpoint_named_by(parser->head().authority);
}

void provider(std::string_view bytes) {
  for (const Operation operation :
       {Operation::kChat, Operation::kResponses, Operation::kMessages}) {
    for (const bool is_stream : {true, false}) {
      ModelReply reply(operation, is_stream, false);
      std::string passed;
      for (const std::string& piece : pieces_of(bytes)) passed += reply.take(piece);
      need(passed + reply.take_end() == bytes.substr(!bytes.empty()));
    }
  }
  if (bytes.empty()) return;
  ModelRequest request(static_cast<Operation>(bytes[0] & 3), std::string(bytes.substr(1)));
  request.dearest_input();
  request.choices();
  request.output_cap();
  request.ask_for_usage();
  request.cap_output(request.least_output(), *Provider::built_in("openai"));
  request.refuse_unbounded(true);
  request.take_text();
}

// Nothing is signed by a key of zeros.
void journal(std::string_view bytes) {
  need(!verify_file(sealed_file("journal", bytes).get(), std::string(64, '0')).problems.empty());
}

// It writes beneath /tmp, so it is to be run in a task.
void layer(std::string_view bytes) {
  const Fd scratch = open_at(AT_FDCWD, "/tmp", O_RDONLY);
  check(fchdir(scratch.get()), "enter /tmp");
  remove_tree(scratch.get(), "layer");
  const Fd archive = sealed_file("layer", bytes);
  const auto beside = [&] {
    std::vector<std::string> names = list_directory(scratch.get());
    std::erase(names, "layer");
    return names;
  };
  const std::vector<std::string> before = beside();
  const auto inspect = [&] {
    need(beside() == before);
    const Fd made = open_if_present(scratch.get(), "layer", O_RDONLY);
    if (made)
      walk_tree(made.get(), [](const Entry& entry) {
        need(!S_ISREG(entry.status.st_mode) || (entry.status.st_mode & (S_ISUID | S_ISGID)) == 0);
      });
  };
  try {
    Extractor(1 << 20, true).extract(proc_path(archive.get()), "layer", true);
  } catch (const Error&) {
    inspect();
    throw;
  }
  inspect();
}

}  // namespace

bool feed(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> targets = {
      {"policy", policy},     {"harness", harness}, {"edit", edit},   {"dataset", dataset},
      {"control", control},   {"dns", dns},         {"hello", hello}, {"http", http},
      {"provider", provider}, {"journal", journal}, {"layer", layer}};
  try {
    targets.at(target)(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stockade::test
