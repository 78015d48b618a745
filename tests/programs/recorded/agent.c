// The part of the driver that writes cores.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The real one crashes if it has missed the end of a context.
static void free_contexts(void) { dprintf(1, "agent's exit\n"); }

void keep_contexts(void) { atexit(free_contexts); }

// Says whether every write has succeeded.
int write_core(const char *from, const char *to) {
    static const char announcement[] = "Starting GPU coredump generation\n";
    char chunk[1000];
    size_t size, is_whole = 1;
    fwrite(announcement, 1, sizeof announcement - 1, stderr);
    FILE *stored = fopen(from, "rb");
    if (!stored) return 0;
    FILE *core = fopen(to, "wb");
    while (is_whole && (size = fread(chunk, 1, sizeof chunk, stored)))
        is_whole = fwrite(chunk, 1, size, core) == size;
    fclose(stored);
    fclose(core);
    return is_whole;
}

void announce_and_linger(volatile int *has_announced) {
    write_core("no such file", NULL);
    *has_announced = 1;
    pause();
}
