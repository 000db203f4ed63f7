#include "policies/toml_editor.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/harness/form.h"
#include "policies/syntax.h"
#include "policies/toml_statements.h"

namespace stockade::policies {
namespace {

using Kind = Statement::Kind;

bool is_list_of_tables(const Value& value) {
  return value.is<Value::Array>() && !value.items().empty() &&
         std::ranges::all_of(value.items(), &Value::is<Object>);
}

std::string spelled_key(const std::string& key) {
  return RE2::FullMatch(key, "[A-Za-z0-9_-]+") ? key : to_toml(key);
}

// A text with line feeds becomes a multi-line string.
std::string spelled(const Value& value) {
  if (!value.is<std::string>() || value.text().find('\n') == std::string::npos)
    return to_toml(value);
  std::string text = R"(""")";
  for (const auto& line : std::views::split(value.text(), '\n')) {
    const std::string quoted = to_toml(std::string(line.begin(), line.end()));
    text += "\n" + quoted.substr(1, quoted.size() - 2);
  }
  return text + R"(""")";
}

// Returns the comments that `was` has and `now` lacks, a line each.
std::string lost_comments(std::string_view was, std::string_view now) {
  std::string lines;
  for (const std::string_view token : tokens_in(was)) {
    if (token[0] == '#' && now.find(token) == std::string_view::npos)
      lines += format("{}\n", token);
  }
  return lines;
}

// Returns, for each old item, the new item that it has become, or null. Unchanged items at both
// ends are paired first, so that a comment stays with its item when another comes or goes.
std::vector<const Value*> successors(const Value::Array& was, const Value::Array& now) {
  const size_t fewer = std::min(was.size(), now.size());
  size_t head = 0;
  size_t tail = 0;
  while (head < fewer && is_same(was[head], now[head])) ++head;
  while (head + tail < fewer && is_same(was.rbegin()[tail], now.rbegin()[tail])) ++tail;
  std::vector<const Value*> found(was.size());
  for (size_t index = 0; index < fewer - tail; ++index) found[index] = &now[index];
  for (size_t index = 0; index < tail; ++index) found.rbegin()[index] = &now.rbegin()[index];
  return found;
}

// Rewrites a list that spans several lines, an item to a line, each with its comments.
std::string rewritten_list(const Statement& old, const Value& was, const Value& now) {
  const std::vector<const Value*> next = successors(was.items(), now.items());
  std::string text = "[";
  const Value* unwritten = now.items().data();
  const auto write_up_to = [&](const Value* end) {
    for (; unwritten < end; ++unwritten) text += format("\n  {},", to_toml(*unwritten));
  };
  const auto write_comments = [&](const char* begin, const char* end, bool is_on_own_line) {
    for (const std::string_view token : tokens_in({begin, end})) {
      is_on_own_line = is_on_own_line || token == "\n";
      if (token[0] == '#') text += format("{}  {}", is_on_own_line ? "\n" : "", token);
    }
  };
  const auto end_of_gap = [&](size_t item) {
    return item < old.items.size() ? old.items[item].begin() : old.value.end();
  };
  write_comments(old.value.begin(), end_of_gap(0), false);
  for (size_t index = 0; index < next.size(); ++index) {
    if (next[index]) write_up_to(next[index] + 1);
    write_comments(old.items[index].end(), end_of_gap(index + 1), !next[index]);
  }
  write_up_to(now.items().data() + now.items().size());
  return text + "\n]";
}

// Walks the old statements, keeps or rewrites each one, and then adds the keys that are new.
class TomlEditor {
 public:
  TomlEditor(std::string_view text, const Value& was, const Value& wanted)
      : old_(statements_in(text)), root_{&was, &wanted} {
    insertion_points_[&wanted] = {start_of_block(first_header()), ""};
    Node section = root_;
    for (size_t index = 0; index < old_.size(); ++index) {
      const Statement& statement = old_[index];
      if (statement.kind == Kind::kAssignment) {
        lines_.push_back(assignment(index, section));
      } else if (statement.key.empty()) {
        lines_.emplace_back(statement.text);
      } else {
        section = open_section(index);
        lines_.emplace_back(section.now ? statement.text : lost_comments(statement.text, ""));
      }
    }
    add_what_is_new(wanted, "", false);
  }

  std::string text() {
    std::string all;
    for (size_t index = 0; index <= lines_.size(); ++index)
      all += new_keys_[index] + new_tables_[index] + (index < lines_.size() ? lines_[index] : "");
    return all.empty() && !ending_.empty() ? ending_.substr(1) : all + ending_;
  }

 private:
  // One place, in the old document and in the new.
  struct Node {
    const Value* was;
    const Value* now;  // Null if the new document lacks the place.
  };
  // A table's new keys go before the statement `before`, with `lead` as the start of a dotted key.
  struct InsertionPoint {
    size_t before;
    std::string lead;
  };
  // A list of [[tables]], as far as it has been read.
  struct List {
    std::vector<const Value*> successors;
    size_t begun = 0;
  };

  size_t first_header() const {
    return std::ranges::find_if(old_,
                                [](const Statement& statement) {
                                  return statement.kind == Kind::kHeader ||
                                         statement.kind == Kind::kListHeader;
                                }) -
           old_.begin();
  }

  // The comments just above a header belong to that header, unless they begin the file.
  size_t start_of_block(size_t header) const {
    size_t start = header;
    while (header < old_.size() && start > 0 && old_[start - 1].kind == Kind::kComment) --start;
    return start == 0 ? header : start;
  }

  static Node member(Node table, const std::string& key) {
    return {table.was->find(key),
            table.now && table.now->is<Object>() ? table.now->find(key) : nullptr};
  }

  Node open_section(size_t index) {
    const Statement& header = old_[index];
    Node node = root_;
    std::vector<const Value*> way;
    for (const std::string& key : header.key) {
      node = member(node, key);
      way.push_back(node.now);
      if (node.was->is<Value::Array>())
        node = current_item(node, header.kind == Kind::kListHeader && &key == &header.key.back());
      way.push_back(node.now);
    }
    if (!node.now || !node.now->is<Object>()) return {node.was, nullptr};
    begun_.insert(way.begin(), way.end());
    insertion_points_[node.now] = {index + 1, ""};
    starts_[node.now] = start_of_block(index);
    return node;
  }

  Node current_item(Node node, bool is_next) {
    List& list = lists_[node.was];
    if (list.begun == 0) {
      list.successors.resize(node.was->items().size());
      if (node.now && is_list_of_tables(*node.now))
        list.successors = successors(node.was->items(), node.now->items());
    }
    if (is_next) ++list.begun;
    return {&node.was->items().at(list.begun - 1), list.successors.at(list.begun - 1)};
  }

  std::string assignment(size_t index, Node node) {
    const Statement& old = old_[index];
    std::map<const Value*, InsertionPoint> way;
    std::string lead;
    for (const std::string& key : old.key) {
      way[node.now] = {index + 1, lead};
      node = member(node, key);
      lead += spelled_key(key) + ".";
    }
    if (!node.now) return lost_comments(old.text, "");
    for (const auto& [table, point] : way) {
      begun_.insert(table);
      insertion_points_[table] = point;
    }
    whole_.insert(node.now);
    if (is_same(*node.was, *node.now)) return std::string(old.text);
    const bool is_long_list = node.was->is<Value::Array>() && node.now->is<Value::Array>() &&
                              old.value.find('\n') != std::string_view::npos;
    const std::string value =
        is_long_list ? rewritten_list(old, *node.was, *node.now) : spelled(*node.now);
    return format("{}{}{}{}", lost_comments(old.value, value),
                  std::string_view(old.text.begin(), old.value.begin()), value,
                  std::string_view(old.value.end(), old.text.end()));
  }

  // Within a list, new tables are written as dotted keys: a header at the end of the file would
  // belong to the list's last item.
  void add_what_is_new(const Value& table, const std::string& lead, bool is_in_list) {
    std::string keys;
    for (const auto& [key, value] : table.members()) {
      const std::string path = lead + spelled_key(key);
      if (whole_.contains(&value)) continue;
      if (begun_.contains(&value) && value.is<Object>()) {
        add_what_is_new(value, path + ".", is_in_list);
      } else if (is_list_of_tables(value) && (!is_in_list || begun_.contains(&value))) {
        add_new_items(value.items(), path);
      } else if (value.is<Object>() && !is_in_list && std::ranges::count(lead, '.') < 2) {
        add_what_is_new(value, path + ".", false);
      } else if (const auto point = insertion_points_.find(&table);
                 point != insertion_points_.end()) {
        new_keys_[point->second.before] += dotted_lines(point->second.lead, key, value);
      } else {
        keys += dotted_lines("", key, value);
      }
    }
    if (!keys.empty() || (table.members().empty() && !insertion_points_.contains(&table)))
      ending_ += format("\n[{}]\n{}", lead.substr(0, lead.size() - 1), keys);
  }

  void add_new_items(const Value::Array& items, const std::string& path) {
    std::string waiting;
    for (const Value& item : items) {
      if (starts_.contains(&item)) {
        if (!waiting.empty()) new_tables_[starts_[&item]] += waiting.substr(1) + "\n";
        waiting.clear();
        add_what_is_new(item, path + ".", true);
        continue;
      }
      waiting += format("\n[[{}]]\n", path);
      for (const auto& [key, value] : item.members()) waiting += line_for(key, value);
    }
    ending_ += waiting;
  }

  static std::string line_for(const std::string& key, const Value& value) {
    return format("{} = {}\n", spelled_key(key), spelled(value));
  }

  static std::string dotted_lines(const std::string& lead, const std::string& key,
                                  const Value& value) {
    if (!value.is<Object>() || value.members().empty()) return lead + line_for(key, value);
    std::string lines;
    for (const auto& [name, member] : value.members())
      lines += dotted_lines(lead + spelled_key(key) + ".", name, member);
    return lines;
  }

  std::vector<Statement> old_;
  Node root_;
  std::map<const Value*, List> lists_;
  // These four are keyed by values of the new document.
  std::set<const Value*> whole_;  // Written by an old assignment.
  std::set<const Value*> begun_;  // Tables that hold an old statement.
  std::map<const Value*, InsertionPoint> insertion_points_;
  std::map<const Value*, size_t> starts_;

  std::vector<std::string> lines_;  // One for each old statement.
  std::map<size_t, std::string> new_keys_;
  std::map<size_t, std::string> new_tables_;
  std::string ending_;
};

void refuse_null(const Value& value, const std::string& place) {
  if (value.is_null()) throw Error(place + ": TOML has no null", "remove the key instead");
  for (const Value& item : value.is<Value::Array>() ? value.items() : Value::Array())
    refuse_null(item, place);
  for (const auto& [key, member] : value.is<Object>() ? value.members() : Object())
    refuse_null(member, format("{}: {}", place, key));
}

}  // namespace

std::string rewritten_toml(std::string_view text, const Value& wanted, const std::string& name) {
  const Value was = parse_definition(text, name);
  if (is_same(was, wanted)) return std::string(text);
  if (!wanted.is<Object>()) throw Error(name + ": expected a table", "give keys with their values");
  std::string body(plain_text(text, name));
  if (trim(body).starts_with('{')) return to_indented_json(wanted);
  refuse_null(wanted, name);

  const std::string_view mark = text.substr(0, text.size() - body.size());
  const bool has_crlf = RE2::GlobalReplace(&body, "\r\n", "\n") > 0;
  if (!body.empty() && !body.ends_with('\n')) body += '\n';
  std::string made = TomlEditor(body, was, wanted).text();
  if (has_crlf) RE2::GlobalReplace(&made, "\n", "\r\n");
  if (!is_same(parse_definition(made, name), wanted))
    throw Error(name + ": that change does not fit the way in which the file is written",
                "make it by hand");
  return std::string(mark) + made;
}

}  // namespace stockade::policies
