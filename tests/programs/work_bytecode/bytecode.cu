// Each thread interprets its own random stack program, as in genetic programming: a wide switch and local arrays.
#include "work.h"

enum class Op : uint8_t {
    Push,
    Input,
    Add,
    Subtract,
    Multiply,
    Divide,
    Swap,
    Rotate,
    Halve,
    Compare,
    Skip,
    Root,
    Count
};

struct Instruction {
    Op op;
    int8_t value;
    uint16_t shift : 4, is_live : 1;
};

constexpr int LENGTH = 40, PROGRAMS = 200, DEPTH = 8;

template <class T, int N> class Ring {
    T items[N] = {};
    unsigned top = 0;

public:
    __device__ void push(T item) { items[++top % N] = item; }
    __device__ T pop() { return items[top-- % N]; }
};

__device__ __noinline__ short interpret(const Instruction *code, short input) {
    Ring<short, DEPTH> stack;
    for (int at = 0; at < LENGTH; at++) {
        Instruction next = code[at];
        if (!next.is_live) continue;
        short a = stack.pop(), b = stack.pop();
        switch (next.op) {
        case Op::Push: stack.push(b), stack.push(a), stack.push(next.value); break;
        case Op::Input: stack.push(b), stack.push(a), stack.push(input); break;
        case Op::Add: stack.push(a + b); break;
        case Op::Subtract: stack.push(a - b); break;
        case Op::Multiply: stack.push(a * b); break;
        case Op::Divide: stack.push(b ? a / b + a % b : 1); break;
        case Op::Swap: stack.push(a), stack.push(b); break;
        case Op::Rotate: stack.push(uint16_t(a) << next.shift | uint16_t(a) >> (16 - next.shift)); break;
        case Op::Halve: stack.push(__hadd(int(a), int(b))); break;
        case Op::Compare: stack.push((a > b) - (a < b)); break;
        case Op::Skip: at += a & 3; break;
        default: stack.push(sqrtf(abs(a)));
        }
    }
    return stack.pop();
}

__global__ void evaluate(const Instruction *programs, long long *errors) {
    int program = blockIdx.x * blockDim.x + threadIdx.x;
    if (program >= PROGRAMS) return;
    for (short x = -8; x < 8; x++) errors[program] += llabs(interpret(programs + program * LENGTH, x) - (x * x + 1));
}

int main() {
    Random random;
    std::vector<Instruction> code;
    while (code.size() < PROGRAMS * LENGTH) {
        code.push_back({Op(random.below(int(Op::Count))), int8_t(random.next()), uint16_t(random.below(16)),
                        random.below(8) != 0});
    }
    DeviceBuffer<Instruction> programs(code);
    DeviceBuffer<long long> errors(PROGRAMS);
    evaluate<<<blocks_for(PROGRAMS, 48), 48>>>(programs, errors);
    std::vector<long long> result = errors.read();
    int best = 0;
    for (int i = 0; i < PROGRAMS; i++) best = result[i] < result[best] ? i : best;
    printf("program %d is best, off by %lld; checksum %08x\n", best, result[best], checksum(result));
}
