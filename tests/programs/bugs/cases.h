// Makes many small programs of one source file: the arguments name the cases to run.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Case {
    static inline Case *last;
    const char *name;
    void (*run)();
    Case *previous;
    Case(const char *name, void (*run)()) : name(name), run(run), previous(last) { last = this; }
};

#define CASE(name)                              \
    static void name##_case();                  \
    static Case name##_entry(#name, name##_case); \
    static void name##_case()

// Device memory whose element i starts as first + step * i.
template <class T> struct Array {
    T *data;
    int size;
    explicit Array(int size, int first = 0, int step = 0) : size(size) {
        T *host = new T[size];
        for (int i = 0; i < size; i++) host[i] = T(first + step * i);
        cudaMalloc(&data, size * sizeof(T));
        cudaMemcpy(data, host, size * sizeof(T), cudaMemcpyHostToDevice);
        delete[] host;
    }
    Array(const Array &) = delete;
    ~Array() {
        cudaDeviceSynchronize();
        cudaFree(data);
    }
    operator T *() const { return data; }
    T at(int index) const {
        T value{};
        cudaMemcpy(&value, data + index, sizeof(T), cudaMemcpyDeviceToHost);
        return value;
    }
};

inline void expect(double found, double wanted) {
    if (found == wanted) return;
    printf("the result is %g and should be %g\n", found, wanted);
    exit(3);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        Case *found = Case::last;
        while (found && strcmp(found->name, argv[i])) found = found->previous;
        if (!found) return printf("there is no case %s\n", argv[i]), 2;
        found->run();
    }
    return cudaDeviceSynchronize() == cudaSuccess ? 0 : 4;
}
