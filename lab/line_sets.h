#pragma once

#include <set>
#include <string>
#include <vector>

namespace stockade::lab {

// Sets of lines, each kept in a file that only grows.

// Returns the file's lines, or an empty set if there is no such file.
std::set<std::string> lines_of(int directory, const std::string& name);

// Appends the lines that the file lacks. They are on the disk when this returns.
void add_lines(int directory, const std::string& name, const std::vector<std::string>& lines);

}  // namespace stockade::lab
