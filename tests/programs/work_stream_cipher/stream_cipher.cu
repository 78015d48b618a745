// Encrypts with ChaCha20 and takes a CRC-32 of each block, with keys and tables in constant memory.
#include "work.h"

__constant__ uint32_t key_words[12] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
__constant__ uint32_t crc_table[256];

__device__ __forceinline__ uint32_t rotate(uint32_t x, int by) {
    return by == 16 ? __byte_perm(x, 0, 0x1032) : by == 8 ? __byte_perm(x, 0, 0x2103) : __funnelshift_l(x, x, by);
}

__device__ void quarter_round(uint32_t &a, uint32_t &b, uint32_t &c, uint32_t &d) {
    a += b, d = rotate(d ^ a, 16);
    c += d, b = rotate(b ^ c, 12);
    a += b, d = rotate(d ^ a, 8);
    c += d, b = rotate(b ^ c, 7);
}

union Block {
    uint4 vectors[4];
    uint32_t words[16];
    uint8_t bytes[64];
};

__global__ void encrypt(Block *blocks, uint3 nonce, uint32_t *crcs) {
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x, start[16], x[16];
    memcpy(start, key_words, sizeof key_words);
    start[12] = index, start[13] = nonce.x, start[14] = nonce.y, start[15] = nonce.z;
    memcpy(x, start, sizeof x);
    for (int round = 0; round < 20; round++) {
        int slant = round % 2;
        for (int i = 0; i < 4; i++)
            quarter_round(x[i], x[4 + (i + slant) % 4], x[8 + (i + 2 * slant) % 4], x[12 + (i + 3 * slant) % 4]);
    }
    Block block = blocks[index];
    for (int i = 0; i < 16; i++) block.words[i] ^= x[i] + start[i];
    blocks[index] = block;
    uint32_t crc = ~0u;
    for (uint8_t byte : block.bytes) crc = crc_table[(crc ^ byte) & 255] ^ crc >> 8;
    crcs[index] = ~crc;
}

int main() {
    uint32_t table[256];
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    CHECK(cudaMemcpyToSymbol(crc_table, table, sizeof table));
    CHECK(cudaMemcpyToSymbolAsync(key_words, "thirty-two bytes of a secret key", 32, 16));
    DeviceBuffer<Block> blocks(192);
    DeviceBuffer<uint32_t> crcs(192);
    for (const char *stage : {"encrypted", "decrypted"}) {
        encrypt<<<3, 64>>>(blocks, {1, 2, 3}, crcs);
        printf("%s: first word %08x, CRCs %08x\n", stage, blocks.read()[0].words[0], checksum(crcs.read()));
    }
}
