#include "shapes.h"

struct Hidden {
    long secret;
};

static int per_file = 2;

Hidden *make_hidden() {
    static Hidden hidden{41};
    hidden.secret += per_file++; // @hidden
    return &hidden;
}

int never_linked(int value) {
    return value * 2; // @discarded
}
