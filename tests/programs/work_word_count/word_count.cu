// Counts words in an open-addressing hash table, with libcu++'s atomics and vocabulary types.
#include <cuda/atomic>
#include <cuda/std/optional>
#include <cuda/std/span>

#include "work.h"

struct Entry {
    unsigned long long word;
    unsigned count, first_place;
};

template <class T> using Atomic = cuda::atomic_ref<T, cuda::thread_scope_device>;

__device__ cuda::std::optional<Entry *> claim(cuda::std::span<Entry> table, unsigned long long word) {
    for (size_t probe = 0; probe < table.size(); probe++) {
        Entry &entry = table[(word * 0x9e3779b97f4a7c15 / 65536 + probe) % table.size()];
        unsigned long long found = 0;
        if (Atomic<unsigned long long>(entry.word).compare_exchange_strong(found, word) || found == word) return &entry;
    }
    return cuda::std::nullopt;
}

__global__ void count_words(cuda::std::span<const char> text, cuda::std::span<Entry> table) {
    size_t start = blockIdx.x * blockDim.x + threadIdx.x;
    if (start >= text.size() || text[start] == ' ' || (start > 0 && text[start - 1] != ' ')) return;
    unsigned long long word = 0;
    for (size_t i = 0; i < 7 && start + i < text.size() && text[start + i] != ' '; i++) {
        word |= (unsigned long long)text[start + i] << 8 * i;
    }
    if (auto entry = claim(table, word)) {
        Atomic<unsigned>((*entry)->count).fetch_add(1, cuda::memory_order_relaxed);
        Atomic<unsigned>((*entry)->first_place).fetch_min(start);
    }
}

int main() {
    std::vector<char> letters;
    for (int choice : Random().integers(30000, 5)) letters.push_back("ab c "[choice]);
    DeviceBuffer<char> text(letters);
    DeviceBuffer<Entry> table(std::vector<Entry>(2003, Entry{0, 0, ~0u}));
    count_words<<<blocks_for(text.count, 256), 256>>>({text.data, text.count}, {table.data, table.count});

    // Which slot a word gets depends on the schedule, so print in the order of the text.
    std::vector<Entry> entries = table.read();
    for (unsigned place = 0; place < 60; place++) {
        for (const Entry &entry : entries) {
            if (entry.first_place == place)
                printf("%-7s %u\n", reinterpret_cast<const char *>(&entry.word), entry.count);
        }
    }
}
