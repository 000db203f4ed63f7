#include "base/image.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stockade {
namespace {

using Fields = std::vector<std::string>;

constexpr uint32_t kMostIds = 65536;

Fields fields_in(std::string_view line) {
  Fields fields(6);
  for (std::string& field : fields) {
    field = line.substr(0, line.find(':'));
    line.remove_prefix(std::min(line.size(), field.size() + 1));
  }
  return fields;
}

// Returns the fields of the line of /etc/passwd or /etc/group that has that name or number, or no
// fields if there is no such line.
Fields entry_for(const std::string& wanted, const std::string& table) {
  for (const std::string_view line : split(table, '\n')) {
    Fields fields = fields_in(line);
    if (fields[0] == wanted || fields[2] == wanted) return fields;
  }
  return {};
}

uint32_t id_in(const std::string& text, const char* kind) {
  const std::optional<uint32_t> id = parse_number<uint32_t>(text);
  if (id && *id < kMostIds) return *id;
  throw Error(format("the image has no {} {}", kind, text),
              format("give --user a name from its /etc/passwd, or a number below {}", kMostIds));
}

// The groups of /etc/group that list the user as a member.
std::vector<uint32_t> groups_listing(const std::string& user, const std::string& table) {
  constexpr size_t kMostGroups = 1024;
  std::vector<uint32_t> groups;
  for (const std::string_view line : split(table, '\n')) {
    const Fields fields = fields_in(line);
    const std::optional<uint32_t> id = parse_number<uint32_t>(fields[2]);
    if (id && *id < kMostIds && groups.size() < kMostGroups &&
        std::ranges::count(split(fields[3], ','), user) > 0)
      groups.push_back(*id);
  }
  return groups;
}

}  // namespace

Account Image::account_of(const std::string& wanted,
                          const std::function<std::string(const char*)>& read,
                          bool is_container) const {
  const std::string& whole =
      wanted == kOrdinaryUser && !user.empty() && !is_container ? user : wanted;
  const size_t colon = whole.find(':');
  const std::string who = whole.substr(0, colon);
  const std::string passwd = read("/etc/passwd");
  Fields entry = entry_for(who, passwd);
  const std::string number = who == "root"          ? "0"
                             : who == kOrdinaryUser ? std::to_string(kUsualFirstUser)
                                                    : who;
  if (entry.empty()) entry = entry_for(number, passwd);
  if (entry.empty() && is_container && number != "0") entry = {number, "", number, "0", "", "/"};
  if (entry.empty())
    entry = {number == "0" ? "root" : kOrdinaryUser, "", number, number, "",
             number == "0" ? "/root" : "/home/user"};
  std::vector<uint32_t> groups;
  if (colon == std::string::npos) {
    groups = groups_listing(entry[0], read("/etc/group"));
  } else {
    const Fields group = entry_for(whole.substr(colon + 1), read("/etc/group"));
    entry[3] = group.empty() ? whole.substr(colon + 1) : group[2];
  }
  return {id_in(entry[2], "user"), id_in(entry[3], "group"), entry[0],
          entry[5].starts_with('/') ? entry[5] : "/", groups};
}

std::optional<Image> Image::from(const Value& value) {
  if (value.is_null()) return std::nullopt;
  return Image{value["name"].text(),
               value["digest"].text(),
               value["layers"].texts(),
               value["environment"].texts(),
               value["user"].text(),
               value["directory"].text(),
               value["folder"].text(),
               {value["uid"].as<uint32_t>(), value["gid"].as<uint32_t>(), value["user_name"].text(),
                value["home"].text()}};
}

Value Image::to_value(const std::optional<Image>& image) {
  if (!image) return {};
  return Object{{"name", image->name},
                {"digest", image->digest},
                {"layers", Value::list(image->layers)},
                {"environment", Value::list(image->environment)},
                {"user", image->user},
                {"directory", image->directory},
                {"folder", image->folder},
                {"uid", image->account.uid},
                {"gid", image->account.gid},
                {"user_name", image->account.name},
                {"home", image->account.home}};
}

}  // namespace stockade
