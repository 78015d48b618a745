extern int counter;
int bump();

inline int tally() {
    static int calls;
    return ++calls;
}
