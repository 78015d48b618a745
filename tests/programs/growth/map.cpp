// A map with as many elements as the argument says.
#include <cstdlib>
#include <map>

std::map<int, int> numbers;

void ready() {}

int main(int, char **arguments) {
    for (int key = 0; key < atoi(arguments[1]); key++)
        numbers[key] = key % 1000;
    ready();
}
