// Nested blocks that hide each other's names, around an inlined call.
#include <pthread.h>

int total;

void *idle(void *) { return nullptr; }

inline __attribute__((always_inline)) int inlined(int given) {
    int doubled = 2 * given;
    return doubled + total; // @inlined
}

int nested(int n) {
    int outer = n + 1;
    for (int i = 3; i < 4; i++) {
        int n = 10 * i;
        total += inlined(n);
    }
    return outer;
}

int main() {
    pthread_t thread;
    pthread_create(&thread, nullptr, idle, nullptr);
    pthread_join(thread, nullptr);
    int result = nested(4); // @first
    for (int round = 5; round < 8; round++)
        result += nested(round);
    return result;
}
