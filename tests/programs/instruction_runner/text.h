// Small string helpers.
#pragma once
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

using std::string;
using std::to_string;
using std::vector;

inline vector<string> split(const string &text, char separator) {
    vector<string> pieces(1);
    for (char c : text) {
        if (c == separator) pieces.emplace_back();
        else pieces.back() += c;
    }
    return pieces;
}

inline bool starts_with(const string &text, const string &prefix) { return text.rfind(prefix, 0) == 0; }

inline vector<string> read_lines(const string &path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot read " + path);
    vector<string> lines;
    for (string line; std::getline(file, line);) lines.push_back(line);
    return lines;
}
