// Persistent threads take transfers from a queue and lock both accounts, so lanes of one warp wait for each other.
#include "work.h"

constexpr int ACCOUNTS = 24, TRANSFERS = 600;

struct Account {
    int lock, balance, uses;
};

__device__ int taken;

__device__ void acquire(Account &account) {
    for (int attempt = 0; atomicCAS(&account.lock, 0, 1) != 0; attempt++) {
        if (attempt == 5000000) __trap();
        __nanosleep(20);
    }
    __threadfence();
}

__device__ void release(Account &account) {
    __threadfence();
    atomicExch(&account.lock, 0);
}

__device__ void credit(volatile Account &account, int amount) {
    account.balance = account.balance + amount;
    account.uses = account.uses + 1;
}

__global__ void settle(Account *accounts, const int3 *transfers) {
    for (int next; (next = atomicAdd(&taken, 1)) < TRANSFERS;) {
        int3 transfer = transfers[next];
        if (transfer.x == transfer.y) continue;
        Account &first = accounts[min(transfer.x, transfer.y)], &second = accounts[max(transfer.x, transfer.y)];
        acquire(first);
        acquire(second);
        credit(accounts[transfer.x], -transfer.z);
        credit(accounts[transfer.y], transfer.z);
        release(second);
        release(first);
    }
}

int main() {
    DeviceBuffer<int> transfers(Random().integers(3 * TRANSFERS, ACCOUNTS));
    DeviceBuffer<Account> accounts(ACCOUNTS);
    settle<<<3, 40>>>(accounts, reinterpret_cast<int3 *>(transfers.data));
    for (Account account : accounts.read()) printf("%d after %d transfers\n", account.balance, account.uses);
}
