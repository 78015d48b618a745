// The executable has its own copy of both variables, and the library uses those.
#include "tally.h"

int counter = 1;

int bump() {
    return ++counter + tally(); // @bump
}
