#include "cli/agent/pasted_images.h"

#include <fcntl.h>

#include <vector>

#include "base/digest.h"
#include "base/os/host_program.h"
#include "base/os/sibling_program.h"
#include "base/text.h"
#include "base/url.h"

namespace stockade::cli {
namespace {

constexpr size_t kLargestImage = 16 << 20;
constexpr size_t kLongestDrop = 16 << 10;

// A task can set the clipboard, so a pasted path must lead to a picture and to nothing else.
const char* image_ending(std::string_view bytes) {
  if (bytes.size() > kLargestImage) return nullptr;
  if (bytes.starts_with("\x89PNG\r\n")) return "png";
  if (bytes.starts_with("\xff\xd8\xff")) return "jpg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "gif";
  return bytes.starts_with("RIFF") && bytes.size() > 12 && bytes.substr(8, 4) == "WEBP" ? "webp"
                                                                                        : nullptr;
}

std::string image_at(const std::string& word, const Caller& caller) try {
  const std::string path = word.starts_with("file:///") ? percent_decoded(word.substr(7)) : word;
  if (!path.starts_with('/') && !path.starts_with("~/")) return {};
  const AsCaller as_caller(caller);
  const Fd found = open_at(AT_FDCWD, caller.expand(path), O_PATH);
  if (!S_ISREG(status_of(found.get()).st_mode)) return {};
  std::string bytes = read_file(AT_FDCWD, proc_path(found.get()), kLargestImage);
  return image_ending(bytes) ? bytes : "";
} catch (const Error&) {
  return {};
}

std::vector<std::string> unquoted_words(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote ? text[at] == quote : text[at] == '\'' || text[at] == '"') {
      quote = quote ? '\0' : text[at];
    } else if (!quote && std::isspace(static_cast<unsigned char>(text[at]))) {
      if (!words.back().empty()) words.emplace_back();
    } else {
      words.back() += text[at];
    }
  }
  return words;
}

std::string put_image(const engine::Context& context, const store::TaskRecord& task,
                      const std::string& bytes) {
  std::string path = format("/tmp/pasted-{}.{}", hex(random_bytes(4)), image_ending(bytes));
  context.broker->put_in_live_task(task, path, sealed_file("image", bytes).get());
  return path;
}

}  // namespace

std::optional<std::string> copy_dropped_images(const engine::Context& context,
                                               const store::TaskRecord& task,
                                               std::string_view text) {
  text = trim(text);
  if (text.empty() || text.size() > kLongestDrop) return std::nullopt;
  std::vector<std::string> images = {image_at(std::string(text), context.caller)};
  if (images[0].empty()) {
    images.clear();
    for (const std::string& word : unquoted_words(text)) {
      if (images.emplace_back(image_at(word, context.caller)).empty()) return std::nullopt;
    }
  }
  for (std::string& image : images) image = put_image(context, task, image);
  return join(images, " ");
}

std::optional<std::string> copy_clipboard_image(const engine::Context& context,
                                                const store::TaskRecord& task) {
  const bool has_wayland = !environment_variable("WAYLAND_DISPLAY").empty();
  if (!has_wayland && environment_variable("DISPLAY").empty()) return std::nullopt;
  const std::vector<std::string> words =
      has_wayland ? std::vector<std::string>{"timeout", "3", "wl-paste", "--type", "image/png"}
                  : std::vector<std::string>{"timeout",   "3",  "xclip",     "-selection",
                                             "clipboard", "-t", "image/png", "-o"};
  const Caller& caller = context.caller;
  const ProgramOutcome outcome = run_quietly(words, whole_environment(), caller);
  if (outcome.code != 0 || !image_ending(outcome.output)) return std::nullopt;
  return put_image(context, task, outcome.output);
}

}  // namespace stockade::cli
