__thread int plugin_local = 77;
int constructed;

__attribute__((constructor)) static void construct(void) { constructed = 1; }

int plugin_work(void) { return plugin_local; }
