#include "tally.h"

int main() {
    counter = 40 + tally();
    return bump() == 44 ? 0 : 1;
}
