// Expands the patterns of a test file into the text of each form.
#pragma once
#include <map>

#include "text.h"

using Bindings = std::map<string, string>;

// Replaces each `$NAME` that has a binding.
inline string substitute(const string &text, const Bindings &bindings) {
    string result;
    for (size_t at = 0; at < text.size();) {
        size_t end = at + 1;
        while (text[at] == '$' && isupper(text[end])) end++;
        auto found = bindings.find(text.substr(at + 1, end - at - 1));
        result += found == bindings.end() ? text.substr(at, end - at) : found->second;
        at = end;
    }
    return result;
}

// Appends one text for each choice from each `(a|b)`, `(X=a|b)` or `(X/Y=a/b|c/d)`.
inline void expand(const string &text, vector<string> &texts) {
    size_t open = text.find('(');
    if (open == string::npos) return texts.push_back(text);
    size_t close = text.find(')', open);
    if (close == string::npos) throw std::runtime_error("a parenthesis is not closed in: " + text);
    string group = text.substr(open + 1, close - open - 1);
    size_t equals = group.find('=');
    vector<string> names = equals == string::npos ? vector<string>() : split(group.substr(0, equals), '/');
    for (const string &choice : split(group.substr(equals + 1), '|')) {
        vector<string> values = names.size() > 1 ? split(choice, '/') : vector<string>{choice};
        Bindings bindings;
        for (size_t i = 0; i < names.size(); i++) bindings[names[i]] = values.at(i);
        expand(text.substr(0, open) + values[0] + substitute(text.substr(close + 1), bindings), texts);
    }
}

inline vector<string> read_patterns(const string &path) {
    Bindings definitions;
    vector<string> patterns, texts;
    for (const string &written : read_lines(path)) {
        if (written.empty() || written[0] == '#') continue;
        string line = substitute(written, definitions);
        size_t equals = line.find(" = ");
        if (starts_with(line, "let ")) definitions[line.substr(4, equals - 4)] = line.substr(equals + 3);
        else if (line[0] == ' ' && !patterns.empty()) patterns.back() += "\n" + line;
        else patterns.push_back(line);
    }
    for (const string &pattern : patterns) expand(pattern, texts);
    return texts;
}
