// Calls and operators whose results depend on C++'s conversions, promotions and choice of overloads.
struct First { int first = 1; };
struct Second { int second = 2; };
struct Both : First, Second {};
struct Last : Both {};

struct Cell {
    int get() { return 1; }
    int get() const { return 2; }
};
struct Row : First, Cell { Cell cell; };

struct Bits { unsigned narrow : 7; unsigned long wide : 20; unsigned whole : 32; };
enum Plain { one = 1 };

int next(const int &value) { return value + 1; }
int bump(int &value) { return ++value; }
int read(const Second &object) { return object.second; }

int category(int &) { return 1; }
int category(const int &) { return 2; }
int category(int &&) { return 3; }

int pointer(char *) { return 1; }
int pointer(const char *) { return 2; }
int pointer(First *) { return 3; }
int pointer(Both *) { return 4; }
int pointer(void *) { return 5; }
int pointer(bool) { return 6; }

int number(int) { return 1; }
int number(unsigned) { return 2; }
int number(long) { return 3; }
int number(long long) { return 4; }

template <class T> int generic(T) { return 1; }
template int generic(int);
int generic(int) { return 2; }

int main() {
    short small = -3;
    int plain = 4;
    const int fixed = plain;
    long long longer = 5;
    char text[] = "text";
    Last last;
    Second *second = &last;
    Row row;
    const Row constant;
    Bits bits = {100, 100, 100};
    Plain choice = one;
    int sum = row.get() + constant.get(); // @end
    bits.narrow = 1;
    bits.wide = 7;
    return sum - 3;
}
