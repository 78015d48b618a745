// Turns the text of a form into a kernel that loads its inputs and stores its outputs.
#pragma once
#include <cstring>

#include "values.h"

constexpr int BLOCK = 64;
// What each thread has of `%global` and `%shared`, and each warp of a `memory:` operand.
constexpr int THREAD_BYTES = 32, WARP_MEMORY_BYTES = 2048;

struct Operand {
    string role, type;
    // Results may differ by 2^-precision of their size, or of 1 if `is_absolute` and that is more. 0 is exact.
    double precision = 0;
    bool is_absolute = false;
};

class Form {
public:
    string name;
    // Inputs include `memory:`, `texture:` and `surface:` operands, whose values are addresses and handles.
    vector<Operand> inputs, outputs;

    explicit Form(const string &text) {
        for (size_t at = 0; at < text.size();) {
            size_t length = is_operand(text, at) ? text.find_first_of(" ,;|]}\n", at) - at : 1;
            string piece = text.substr(at, length);
            body += piece.size() > 1 ? add_operands(piece) : piece;
            if (at < text.find('\n')) name += piece.substr(0, piece.find('~'));
            at += piece.size();
        }
        if (body.back() != ';') body += ';';
    }

    bool is_exact() const {
        for (const Operand &output : outputs) {
            if (output.precision) return false;
        }
        return true;
    }

    string kernel(const string &entry) const {
        return ".visible .entry " + entry + "(.param .u64 inputs, .param .u64 outputs, .param .u64 scratch) {\n" +
               prologue() + loads + body + "\n" + stores + "ret;\n}\n";
    }

private:
    string loads, body, stores;

    static bool is_operand(const string &text, size_t at) {
        if (at == 0 || !strchr(" {[|!-@", text[at - 1])) return false;
        for (const char *role : {"in:", "out:", "memory:", "texture:", "surface:"}) {
            if (text.compare(at, strlen(role), role) == 0) return true;
        }
        return false;
    }

    static string prologue() {
        string bytes = to_string(THREAD_BYTES);
        return ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<32>, %id, %lane, %shared, %tile, %word;\n"
               ".reg .b64 %d<8>, %in, %out, %global, %global_tile;\n"
               ".shared .align 128 .b8 tiles[" +
               to_string(BLOCK * THREAD_BYTES) +
               "];\n"
               "mov.u32 %word, %tid.x; mov.u32 %id, %ctaid.x; mad.lo.u32 %id, %id, " +
               to_string(BLOCK) +
               ", %word;\n"
               "and.b32 %lane, %id, 31; mov.u32 %shared, tiles; mad.lo.u32 %shared, %word, " +
               bytes +
               ", %shared;\n"
               "mad.lo.s32 %tile, %lane, -" +
               bytes +
               ", %shared;\n"
               "ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %id, 8, %in;\n"
               "ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %id, 8, %out;\n"
               "ld.param.u64 %global, [scratch]; mad.wide.u32 %global, %id, " +
               bytes +
               ", %global;\n"
               "mad.wide.s32 %global_tile, %lane, -" +
               bytes + ", %global;\n";
    }

    // `ROLE:TYPE[*COUNT][~PRECISION[abs]]`, to a register or a vector of them.
    string add_operands(const string &text) {
        size_t colon = text.find(':');
        vector<string> bound = split(text.substr(colon + 1), '~'), repeated = split(bound[0], '*');
        Operand operand{text.substr(0, colon), repeated[0]};
        if (bound.size() > 1) operand.precision = std::stod(bound[1]), operand.is_absolute = bound[1].back() == 's';
        if (repeated.size() == 1) return add(operand);
        string registers;
        for (int i = 0; i < std::stoi(repeated[1]); i++) registers += (i ? ", " : "{") + add(operand);
        return registers + "}";
    }

    string add(const Operand &operand) {
        bool is_output = operand.role == "out";
        vector<Operand> &list = is_output ? outputs : inputs;
        string base = is_output ? "%out" : "%in", reg = base + "_" + to_string(list.size());
        string place = "[" + base + "+" + to_string(list.size() * CASES * sizeof(Bits)) + "]";
        list.push_back(operand);

        ValueType type(is_output || operand.role == "in" ? operand.type : "b64");
        string bits = ".b" + to_string(type.register_bits()) + " ";
        loads += ".reg " + (type.is_predicate ? ".pred " : bits) + reg + ";\n";
        if (type.is_predicate && is_output)
            stores += "selp.b32 %word, 1, 0, " + reg + "; st.global.b32 " + place + ", %word;\n";
        else if (type.is_predicate) loads += "ld.global.b32 %word, " + place + "; setp.ne.b32 " + reg + ", %word, 0;\n";
        else if (is_output) stores += "st.global" + bits + place + ", " + reg + ";\n";
        else loads += "ld.global" + bits + reg + ", " + place + ";\n";
        return reg;
    }
};

inline string entry_name(size_t index) { return "form_" + to_string(index); }

inline string module_text(const vector<Form> &forms) {
    string text = ".version 8.8\n.target sm_90\n.address_size 64\n";
    for (size_t i = 0; i < forms.size(); i++) text += forms[i].kernel(entry_name(i));
    return text;
}
