#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

// Stockade's one glob engine, for paths on disk and for the paths of URLs.
namespace stockade {

// Returns whether `parts` match all of `names`, in order. The part "**" matches any number of
// names, including none. Any other part matches one name, by fnmatch with `fnmatch_flags`.
bool matches_names(const std::vector<std::string>& parts, const std::vector<std::string>& names,
                   int fnmatch_flags = 0);

// Returns whether a pattern matches the whole of a file's path. "*", "?" and "[...]" match within a
// name. "**" matches any number of directories, but at the end it needs at least one name.
bool matches(std::string_view pattern, std::string_view path);

// Does the same for one name. Names are compared byte by byte, except that "[é]" matches "é".
bool matches_name(std::string_view pattern, std::string_view name);

// Throws if a name in the pattern begins or ends with an invisible or look-alike character.
void refuse_look_alikes(std::string_view pattern);
// Also throws for syntax that means something in a shell or on Windows, but not here: "a,b",
// "{a,b}", "$A", "a\b".
void refuse_foreign_syntax(std::string_view pattern);

// Returns a pattern that matches only this path.
std::string as_pattern(const std::string& path);

// Returns the status of each path beneath `directory` that a pattern matches, and of everything
// within a matched directory. It follows no link.
std::map<std::string, struct stat> find_matches(int directory,
                                                const std::vector<std::string>& patterns);

}  // namespace stockade
