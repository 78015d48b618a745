// The seeded operands. Any change to the numbers that this file makes needs a new recording.
#pragma once
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>

#include "text.h"

using Bits = uint64_t;

constexpr int CASES = 2048;
// The first two operands meet in every pair of this many edge values.
constexpr int EDGES = 24;

constexpr Bits low_bits(int count) { return count >= 64 ? ~Bits(0) : (Bits(1) << count) - 1; }

// SplitMix64.
struct Random {
    Bits state;
    Bits next() {
        Bits z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return z ^ z >> 31;
    }
    int between(int low, int high) { return low + int(next() % (high - low + 1)); }
};

struct FloatFormat {
    int exponent_bits = 0, fraction_bits = 0;

    int bits() const { return 1 + exponent_bits + fraction_bits; }
    int bias() const { return (1 << (exponent_bits - 1)) - 1; }
    Bits sign() const { return Bits(1) << (bits() - 1); }
    Bits infinity() const { return low_bits(exponent_bits) << fraction_bits; }

    // Truncates. The value is zero or in the normal range.
    Bits encode(double value) const {
        if (value == 0) return 0;
        int exponent;
        Bits significand = Bits(std::ldexp(std::frexp(std::fabs(value), &exponent), fraction_bits + 1));
        Bits magnitude = Bits(exponent - 1 + bias()) << fraction_bits | (significand & low_bits(fraction_bits));
        return (value < 0 ? sign() : 0) | magnitude;
    }

    double decode(Bits bits) const {
        Bits fraction = bits & low_bits(fraction_bits);
        int exponent = int((bits & infinity()) >> fraction_bits);
        Bits significand = exponent ? fraction | Bits(1) << fraction_bits : fraction;
        double magnitude = std::ldexp(double(significand), std::max(exponent, 1) - bias() - fraction_bits);
        if ((bits & infinity()) == infinity()) magnitude = fraction ? NAN : INFINITY;
        return bits & sign() ? -magnitude : magnitude;
    }

    Bits edge(int index) const {
        Bits one = encode(1), normal = Bits(1) << fraction_bits, quiet = infinity() | normal >> 1;
        const Bits magnitudes[EDGES / 2] = {0,   1,       normal - 1,     normal,     encode(0.5),    one - 1,
                                            one, one + 1, infinity() - 1, infinity(), infinity() + 1, quiet | 1};
        return magnitudes[index / 2] | (index % 2 ? sign() : 0);
    }

    // Leans to the exponents at which some type ends, and to fractions at or beside a tie.
    Bits random(Random &random) const {
        static const int limits[] = {-149, -133, -126, -24, -16, -14, -9, -6, 7,  8,
                                     15,   16,   23,   31,  32,  52,  63, 64, 127};
        int top = int(low_bits(exponent_bits)) - 1, exponent;
        switch (random.between(0, 7)) {
        case 0: return random.next() & low_bits(bits());
        case 1: exponent = random.between(0, 2); break;
        case 2: exponent = bias() / 2 + random.between(-2, 2); break;
        case 3:
        case 4:
            exponent = bias() + limits[random.between(0, std::size(limits) - 1)];
            exponent += random.between(-1, 1);
            break;
        default: exponent = bias() + random.between(-4, 4);
        }
        Bits fraction = random.next();
        if (random.between(0, 5) == 0) fraction = ~Bits(0);
        if (random.between(0, 1)) {
            static const int kept[] = {2, 3, 7, 10, 23};
            int dropped = fraction_bits - kept[random.between(0, std::size(kept) - 1)];
            if (dropped < 1 || random.between(0, 1)) dropped = random.between(1, fraction_bits);
            fraction = (fraction & ~low_bits(dropped)) | Bits(1) << (dropped - 1);
            if (random.between(0, 1)) fraction += random.between(-1, 1);
        }
        Bits magnitude =
            Bits(std::min(std::max(exponent, 0), top)) << fraction_bits | (fraction & low_bits(fraction_bits));
        return magnitude | (random.between(0, 1) ? sign() : 0);
    }
};

inline Bits integer_edge(int index, int bits) {
    Bits top = Bits(1) << (bits - 1), half = Bits(1) << bits / 2;
    const Bits magnitudes[EDGES / 2] = {0, 1, 2, 31, 32, 0x7f, 0x80, half - 1, half, top / 2, top - 2, top - 1};
    return (index % 2 ? ~magnitudes[index / 2] : magnitudes[index / 2]) & low_bits(bits);
}

inline Bits random_integer(Random &random, int bits) {
    Bits value = random.next() & low_bits(bits);
    if (random.between(0, 1)) value >>= random.between(0, bits - 1);
    if (random.between(0, 3) == 0) value = (value | 1) << random.between(0, bits - 1);
    return (random.between(0, 3) ? value : -value) & low_bits(bits);
}

// What follows `in:` or `out:`, such as `u32`, `f16x2`, `u32/0..40` or `f32/-2..2`.
struct ValueType {
    int bits = 32, count = 1;
    bool is_predicate = false, is_float = false, is_whole = false, has_range = false;
    FloatFormat format;
    double low = 0, high = 0;

    explicit ValueType(const string &text) {
        static const std::map<string, FloatFormat> formats = {{"f16", {5, 10}},  {"bf16", {8, 7}},  {"f32", {8, 23}},
                                                              {"tf32", {8, 23}}, {"f64", {11, 52}}, {"e4m3", {4, 3}},
                                                              {"e5m2", {5, 2}}};
        vector<string> words = split(text, '/'), shape = split(words[0], 'x');
        if (shape.size() > 1) count = std::stoi(shape[1]);
        is_predicate = shape[0] == "pred";
        is_float = formats.count(shape[0]);
        if (is_float) format = formats.at(shape[0]);
        bits = is_predicate ? 1 : is_float ? format.bits() : std::stoi(shape[0].substr(1));
        has_range = words.size() > 1;
        is_whole = words.back() == "whole";
        if (has_range) low = std::stod(words[1]), high = std::stod(words[1].substr(words[1].find("..") + 2));
    }

    int width() const { return bits * count; }

    // Of the register. There are none of 8 bits.
    int register_bits() const { return std::max(width(), 16); }

    // `edge` is negative for a random value.
    Bits make(Random &random, int edge) const {
        Bits packed = 0;
        for (int i = 0; i < count; i++) {
            packed |= (element(random, edge < 0 ? edge : (edge + 7 * i) % EDGES) & low_bits(bits)) << i * bits;
        }
        return packed;
    }

private:
    Bits element(Random &random, int edge) const {
        if (is_predicate) return random.next();
        if (has_range && !is_float) return Bits(random.between(int(low), int(high)));
        if (has_range) {
            // Halves and 512ths are where texture coordinates change texel and weight.
            double steps = is_whole ? 1 : edge < 0 ? 1 << 24 : edge % 2 ? 512 : 2;
            double value = std::round((low + (high - low) * double(random.next() >> 40) / (1 << 24)) * steps) / steps;
            return format.encode(std::fabs(value) < std::ldexp(1, 1 - format.bias()) ? 0 : value);
        }
        if (is_float) return edge < 0 ? format.random(random) : format.edge(edge);
        return edge < 0 ? random_integer(random, bits) : integer_edge(edge, bits);
    }
};

// The values of the input at `position`, for each case. Edge and random cases are mixed.
inline const vector<Bits> &input_values(const string &type_name, int position) {
    static std::map<std::pair<string, int>, vector<Bits>> made;
    vector<Bits> &values = made[{type_name, position}];
    ValueType type(type_name);
    Random random{Bits(position + 1) << 32};
    for (int i = values.size(); i < CASES; i++) {
        int mixed = i * 1237 % CASES, edge = -1;
        if (mixed >= EDGES * EDGES) edge = random.between(0, 15) ? -1 : random.between(0, EDGES - 1);
        else edge = position == 0 ? mixed % EDGES : position == 1 ? mixed / EDGES : random.between(0, EDGES - 1);
        values.push_back(type.make(random, edge));
    }
    return values;
}

// `size` bytes of values, side by side.
inline vector<char> packed_values(const string &type_name, int position, size_t size) {
    ValueType type(type_name);
    Random random{Bits(position + 1) << 40};
    vector<char> bytes;
    while (bytes.size() < size) {
        Bits value = type.make(random, -1);
        for (int shift = 0; shift < type.width(); shift += 8) bytes.push_back(char(value >> shift));
    }
    return bytes;
}
