// Stands in for the driver's agent, which allocates through a function that the program defines too, and frees by itself.
#include <cstdlib>

char *make_text() { return static_cast<char *>(malloc(23)); }

__attribute__((constructor)) static void start() { free(make_text()); }
