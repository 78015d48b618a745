// Each program here runs the scenario that its argument names, and prints "passed" if every check holds.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define EQUAL(found, wanted) check_equal((found), (wanted), #found, __LINE__)
#define OK(call) EQUAL(call, 0)

inline void check_equal(double found, double wanted, const char *text, int line) {
    if (found == wanted) return;
    printf("line %d: %s is %.17g, not %.17g\n", line, text, found, wanted);
    exit(1);
}

inline int run_scenario(const char *name, const std::map<std::string, void (*)()> &scenarios) {
    scenarios.at(name)();
    puts("passed");
    return 0;
}
