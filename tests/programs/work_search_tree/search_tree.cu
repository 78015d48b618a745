// Answers range queries by recursion over a tree of pointers that the host builds in managed memory.
#include "work.h"

struct Managed {
    void *operator new(size_t size) {
        void *memory;
        CHECK(cudaMallocManaged(&memory, size));
        return memory;
    }
    void operator delete(void *memory) { CHECK(cudaFree(memory)); }
};

struct Node : Managed {
    int key;
    Node *left = nullptr, *right = nullptr;

    explicit Node(int key) : key(key) {}
    ~Node() {
        delete left;
        delete right;
    }
};

__managed__ Node *root;
__managed__ int deepest = -1;

__device__ long sum_between(const Node *node, int low, int high, int depth) {
    if (!node) return 0;
    atomicMax(&deepest, depth);
    long sum = low <= node->key && node->key < high ? node->key : 0;
    if (low < node->key) sum += sum_between(node->left, low, high, depth + 1);
    if (node->key < high) sum += sum_between(node->right, low, high, depth + 1);
    return sum;
}

__global__ void query(long *sums, int width) {
    sums[threadIdx.x] = sum_between(root, threadIdx.x * 20, threadIdx.x * 20 + width, 0);
}

int main() {
    const int QUERIES = 48;
    long *sums;
    CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 8192));
    CHECK(cudaMallocManaged(&sums, QUERIES * sizeof(long)));
    CHECK(cudaMemAdvise(sums, QUERIES * sizeof(long), cudaMemAdviseSetAccessedBy, {cudaMemLocationTypeDevice, 0}));
    Random random;
    for (int round = 0; round < 3; round++) {
        for (int key : random.integers(60, 1000)) {
            Node **link = &root;
            while (*link) link = key < (*link)->key ? &(*link)->left : &(*link)->right;
            *link = new Node(key);
        }
        CHECK(cudaMemPrefetchAsync(sums, QUERIES * sizeof(long), {cudaMemLocationTypeDevice, 0}, 0));
        query<<<1, QUERIES>>>(sums, 150);
        CHECK(cudaDeviceSynchronize());
        printf("depth %d: %ld %ld ... %ld\n", deepest, sums[0], sums[1], sums[QUERIES - 1]);
    }
    delete root;
    CHECK(cudaFree(sums));
}
