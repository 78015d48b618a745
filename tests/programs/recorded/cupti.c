// Stands for a profiler's library.
int cuptiSubscribe(void) { return 0; }
