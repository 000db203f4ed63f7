#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stockade {

// Whether a pattern matches the whole of a path. "*", "?" and "[...]" match within a name, and
// "**" any number of directories; at the end, one name or more.
bool matches(std::string_view pattern, std::string_view path);

// The same for one name. "[é]" matches that character, though all else is compared by the byte.
bool matches_name(std::string_view pattern, std::string_view name);

// Throws if a name in the pattern begins or ends with an invisible or look-alike character.
void refuse_look_alikes(std::string_view pattern);
// The same, and also for what a shell, Windows or another program would read otherwise: "a,b",
// "{a,b}", "$A", "a\b".
void refuse_foreign_syntax(std::string_view pattern);

// A pattern that matches only this path.
std::string as_pattern(const std::string& path);

// What the patterns match beneath a directory, with all that is in it. It follows no link.
std::map<std::string, struct stat> find_matches(int directory,
                                                const std::vector<std::string>& patterns);

}  // namespace stockade
