// Runs a file of instruction forms through the driver API. tests/conformance/README.md describes the files.
#include <cstdio>

#include "patterns.h"
#include "recording.h"

static const char USAGE[] =
    "usage: instruction_runner check FORMS RECORDING | record FORMS | record-all FORMS | ptx FORMS\n";

// `judge` returns what is wrong with the results of a form, if anything.
static int run_all(const vector<Form> &forms, const std::function<string(const Form &, const Results &)> &judge) {
    Device device(forms);
    int failures = 0;
    for (size_t index = 0; index < forms.size(); index++) {
        string failure;
        try {
            failure = judge(forms[index], device.run(index));
        } catch (const std::exception &error) {
            failure = error.what();
            if (cuCtxSynchronize() != CUDA_SUCCESS) device.restart();
        }
        if (failure.empty()) continue;
        fprintf(stderr, "%s: %s\n", forms[index].name.c_str(), failure.c_str());
        failures++;
    }
    fprintf(stderr, "%d of %zu forms failed\n", failures, forms.size());
    return failures != 0;
}

static int check(const vector<Form> &forms, const string &recording) {
    std::map<string, string> lines;
    for (const string &line : read_lines(recording)) lines[line.substr(0, line.find('\t'))] = line;
    return run_all(forms, [&](const Form &form, const Results &results) {
        // Taking the line makes a second form of the same name fail.
        auto line = lines.extract(form.name);
        return line ? differences(form, results, line.mapped()) : "it is not in the recording";
    });
}

static int record(const vector<Form> &forms, bool writes_all) {
    return run_all(forms, [&](const Form &form, const Results &results) {
        puts(recorded_line(form, results, writes_all ? CASES : cases_to_write(form)).c_str());
        return "";
    });
}

int main(int argc, char **argv) try {
    string action = argc > 2 ? argv[1] : "";
    vector<Form> forms;
    if (argc > 2) {
        for (const string &text : read_patterns(argv[2])) forms.emplace_back(text);
    }
    if (action == "check" && argc == 4) return check(forms, argv[3]);
    if (action == "record" || action == "record-all") return record(forms, action == "record-all");
    if (action == "ptx") return fputs(module_text(forms).c_str(), stdout) < 0;
    fputs(USAGE, stderr);
    return 2;
} catch (const std::exception &error) {
    fprintf(stderr, "%s\n", error.what());
    return 2;
}
