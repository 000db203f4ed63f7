#include "gateway/http/git_push.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/digest.h"
#include "base/text.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

constexpr size_t kLongestCommands = 1 << 20;
constexpr size_t kLongestCommand = 2048;
constexpr size_t kLengthDigits = 4;
constexpr std::string_view kFlushPacket = "0000";

Refusal unreadable_push(const std::string& why) {
  return Refusal("the push cannot be judged: " + why, "use a plain git push");
}

std::string git_packet(const std::string& payload) {
  return format("{:04x}{}", payload.size() + kLengthDigits, payload);
}

void take_push_line(GitPush& push, std::string_view line) {
  static const RE2 shallow("shallow [0-9a-f]{40,64}");
  static const RE2 command(
      R"(([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) ([^\x00- ]+))", RE2::Latin1);
  if (line.ends_with('\n')) line.remove_suffix(1);
  const size_t end = std::min(line.find('\0'), line.size());
  push.capabilities.append(line.substr(std::min(end + 1, line.size()))) += ' ';
  const std::string text(line.substr(0, end));
  if (RE2::FullMatch(text, shallow)) return;
  GitPush::Update update;
  if (text.size() > kLongestCommand) throw unreadable_push("a ref's name is too long");
  if (!RE2::FullMatch(text, command, &update.from, &update.to, &update.ref))
    throw unreadable_push(text == "push-cert" ? "it is signed" : "a line is no command");
  push.updates.push_back(std::move(update));
}

}  // namespace

GitPush GitPush::read(const http::Head& head, const std::function<std::string()>& receive) {
  if (head["Content-Type"] != "application/x-git-receive-pack-request" ||
      head.has("Content-Encoding") || !head.has_body)
    throw unreadable_push("it is compressed, or is not git's");
  GitPush push;
  const auto await = [&](size_t size) {
    if (size > kLongestCommands) throw unreadable_push("its commands have more than 1MiB");
    while (push.bytes.size() < size) {
      const std::string more = receive();
      if (more.empty()) throw unreadable_push("it is cut short");
      push.bytes += more;
    }
  };
  for (size_t at = 0;;) {
    await(at + kLengthDigits);
    if (push.bytes.compare(at, kLengthDigits, kFlushPacket) == 0) break;
    const std::string length =
        from_hex(push.bytes.substr(at, kLengthDigits)).value_or(std::string(2, '\0'));
    const size_t size = (unsigned_data(length)[0] * 256) + unsigned_data(length)[1];
    if (size <= kLengthDigits) throw unreadable_push("a line has no length");
    await(at + size);
    take_push_line(push,
                   std::string_view(push.bytes).substr(at + kLengthDigits, size - kLengthDigits));
    at += size;
  }
  return push;
}

std::string GitPush::summary() const {
  constexpr size_t kShortId = 10;
  std::vector<std::string> lines;
  lines.reserve(updates.size());
  for (const Update& update : updates) {
    const bool is_new = update.from.find_first_not_of('0') == std::string::npos;
    lines.push_back(format("{} {}..{}", update.ref,
                           is_new ? "(new)" : update.from.substr(0, kShortId),
                           update.to.substr(0, kShortId)));
  }
  return join(lines, ", ");
}

std::string GitPush::rejection(const std::string& reason) const {
  const bool has_bands = capabilities.find("side-band") != std::string::npos;
  const auto sent = [&](const std::string& packet) {
    return has_bands ? git_packet('\1' + packet) : packet;
  };
  std::string body = sent(git_packet("unpack ok\n"));
  for (const Update& update : updates)
    body += sent(git_packet(format("ng {} {}\n", update.ref, printable(reason).substr(0, 2000))));
  body += sent(std::string(kFlushPacket));
  if (has_bands) body += kFlushPacket;
  return body;
}

}  // namespace stockade::gateway
