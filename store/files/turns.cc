#include "store/files/turns.h"

#include <unistd.h>

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "store/files/task_stacks.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

constexpr const char* kTurnLog = "turns/turns.jsonl";

std::string digest_before(int file, uint64_t end) {
  std::string bytes(std::min<uint64_t>(end, 4096), '\0');
  bytes.resize(
      check(pread(file, bytes.data(), bytes.size(), static_cast<off_t>(end - bytes.size())),
            "read the conversation"));
  return sha256_hex(bytes);
}

// A kill or a full disk may have left half a line, which no reader has counted.
void append_to_turn_log(const TaskRecord& record, const Value& line) {
  mkdirat(record.fd(), kTurnsDirectory, S_IRWXU);  // The next line reports a failure.
  const Fd log = open_at(record.fd(), kTurnLog, O_RDWR | O_APPEND | O_CREAT, 0600);
  const off_t size = status_of(log.get()).st_size;
  if (char last = 0; size > 0 && (pread(log.get(), &last, 1, size - 1) != 1 || last != '\n')) {
    const std::string torn = for_each_line(log.get(), [](const std::string&) {});
    check(ftruncate(log.get(), size - static_cast<off_t>(torn.size())), "cut off a torn line");
  }
  write_all(log.get(), to_byte_json(line) + "\n");
}

void read_turn_log(const TaskRecord& record, const std::function<void(const Value&)>& take) {
  if (const Fd log = record.open_if_present(kTurnLog))
    for_each_line(log.get(), [&](const std::string& line) { take(parse_byte_json(line)); });
}

void copy_conversation(const TaskRecord& record, int files, int to) {
  const ConversationPrefix& prefix = record.turn()->conversation;
  if (prefix.size == 0) return;
  const Fd whole = open_if_present(files, kConversationFile, O_RDONLY | O_NOFOLLOW);
  if (!whole || digest_before(whole.get(), prefix.size) != prefix.digest)
    throw Error(format("a crash has lost the conversation of {}", record.name()),
                "take the turn's files with stockade cp, or stockade diff --patch");
  const Fd copy = open_at(to, kConversationFile, O_WRONLY | O_CREAT | O_EXCL, 0600);
  copy_bytes(whole.get(), copy.get());
  check(ftruncate(copy.get(), static_cast<off_t>(prefix.size)), "cut the conversation");
}

}  // namespace

ConversationPrefix ConversationPrefix::of(int files) {
  const Fd file = open_if_present(files, kConversationFile, O_RDONLY | O_NOFOLLOW);
  if (!file) return {};
  const auto size = static_cast<uint64_t>(status_of(file.get()).st_size);
  return {size, digest_before(file.get(), size)};
}

int64_t count_model_calls(const TaskRecord& record) {
  int64_t count = 0;
  for (const std::string& name : journal_files(record.fd(), record.access())) {
    for_each_line(record.open(name).get(),
                  [&](const std::string& line) { count += is_event(line, "model_call") ? 1 : 0; });
  }
  return count;
}

// The lock lasts until the log lists the layers. Otherwise a checkpoint could squash and drop them.
Value keep_turn(const TaskRecord& record, int files, int64_t number,
                const ConversationPrefix& conversation, const Value& previous) {
  const Fd held = lock_stacks(record, LOCK_EX);
  Value all = Object{{kLooseCapture, to_value(capture_loose_files(record, files))}};
  for (const auto& [name, stack] : capture_stacks(record, files))
    all.add(name, to_value(stack.own));
  Object changed = all.members();
  std::erase_if(changed, [&](const Value::Member& stack) {
    return !previous.is_null() && to_byte_json(previous[stack.key]) == to_byte_json(stack.value);
  });
  Value line = Object{{"turn", number}, {"layers", std::move(changed)}};
  if (conversation.size > 0)
    line.add("conversation", Object{{"size", conversation.size}, {"end", conversation.digest}});
  if (previous.is_null()) line.add("definition", record.definition().to_value());
  append_to_turn_log(record, line);
  return all;
}

void for_each_turn(const TaskRecord& record, const std::function<void(const Turn&)>& take) {
  Turn turn;
  read_turn_log(record, [&](const Value& line) {
    turn.number = line["turn"].integer();
    if (!line["definition"].is_null()) turn.definition = Definition::from(line["definition"]);
    for (const auto& [name, layers] : line["layers"].members()) {
      Layers& own = name == kLooseCapture ? turn.loose : turn.definition.stacks[name].own;
      own = layers_from(layers);
    }
    turn.conversation = {};
    if (const Value* prefix = line.find("conversation"))
      turn.conversation = {(*prefix)["size"].as<uint64_t>(), (*prefix)["end"].text()};
    take(turn);
  });
}

// A loss of power may cut a journal but not the log. A number is then used twice, and the later
// turn is the one that the journals know.
std::optional<TaskRecord> open_turn(const TaskRecord& record, int64_t number) {
  std::optional<TaskRecord> found;
  for_each_turn(record, [&](const Turn& turn) {
    if (turn.number == number) found = record.at(turn);
  });
  return found;
}

std::set<std::string> layers_of_turns(const TaskRecord& record) {
  std::set<std::string> used;
  const auto add = [&](const std::vector<std::string>& ids) {
    used.insert(ids.begin(), ids.end());
  };
  read_turn_log(record, [&](const Value& line) {
    if (!line["definition"].is_null()) add(ids_of(Definition::from(line["definition"]).stacks));
    for (const Value::Member& stack : line["layers"].members())
      add(ids_of(layers_from(stack.value)));
  });
  return used;
}

void copy_loose_files_of_turn(const TaskRecord& record, int files, int to) {
  const Turn& turn = *record.turn();
  const View view(record.layer_store().open(turn.loose), {},
                  marks_of(turn.definition.privileged, kLooseCapture));
  if (view.has_layers()) {
    const Node top = view.root();
    EntryCopier copier(to, EntryCopier::Attributes::kWithoutMarks);
    for (const std::string& name : view.names(top)) {
      if (const std::optional<Node> entry = view.child(top, name))
        copier.copy_tree(view, *entry, to, name);
    }
  }
  if (!status_at(files, kUnopenedMark)) remove_tree(to, kUnopenedMark);
  copy_conversation(record, files, to);
}

}  // namespace stockade::store
