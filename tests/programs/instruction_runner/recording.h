// Writes results as a line, `FORM <tab> DIGEST <tab> CASE CASE...`, and compares results with such a line.
#pragma once
#include <cinttypes>

#include "device.h"

inline string hex(Bits bits) {
    char text[17];
    snprintf(text, sizeof text, "%" PRIx64, bits);
    return text;
}

// One case of operands that lie one after the other.
inline string case_text(const vector<Bits> &operands, size_t index) {
    string text;
    for (size_t at = index; at < operands.size(); at += CASES) text += (at == index ? "" : ",") + hex(operands[at]);
    return text;
}

// The digest covers every case of an exact form. It is of no use for the others, so more of their cases are written.
inline int cases_to_write(const Form &form) {
    return form.is_exact() ? 32 : std::max<int>(32, 256 / form.outputs.size());
}

inline string recorded_line(const Form &form, const Results &results, int cases) {
    string line = form.name + "\t" + hex(results.digest) + "\t";
    for (int index = 0; index < cases; index++) line += (index ? " " : "") + case_text(results.outputs, index);
    return line;
}

inline bool agrees(const Operand &output, Bits expected, Bits actual) {
    if (expected == actual || !output.precision) return expected == actual;
    ValueType type(output.type);
    for (int shift = 0; shift < type.width(); shift += type.bits) {
        double wanted = type.format.decode(expected >> shift), found = type.format.decode(actual >> shift);
        double floor = output.is_absolute ? 1 : std::ldexp(1, 1 - type.format.bias());
        double bound = std::max(std::fabs(wanted), floor) * std::exp2(-output.precision);
        bool is_same = ((expected ^ actual) >> shift & low_bits(type.bits)) == 0;
        if (!is_same && !(std::isfinite(wanted) && std::fabs(wanted - found) <= bound)) return false;
    }
    return true;
}

// Empty if the results agree with the line.
inline string differences(const Form &form, const Results &results, const string &line) {
    constexpr int MAX_LISTED = 6;
    vector<string> fields = split(line, '\t'), cases = split(fields.at(2), ' ');
    string report;
    int count = 0;
    for (size_t index = 0; index < cases.size(); index++) {
        vector<string> expected = split(cases[index], ',');
        bool is_right = true;
        for (size_t i = 0; i < form.outputs.size(); i++) {
            Bits wanted = std::stoull(expected.at(i), nullptr, 16);
            is_right &= agrees(form.outputs[i], wanted, results.outputs.at(i * CASES + index));
        }
        if (is_right || count++ >= MAX_LISTED) continue;
        report += "\n    case " + to_string(index) + ": " + case_text(results.inputs, index) + " gives " +
                  case_text(results.outputs, index) + ", not " + cases[index];
    }
    if (count) return to_string(count) + " of " + to_string(cases.size()) + " cases differ" + report;
    if (form.is_exact() && fields[1] != hex(results.digest)) return "the written cases agree, but the digest does not";
    return "";
}
