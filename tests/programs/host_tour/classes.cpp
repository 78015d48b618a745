// Overloads, virtual functions, and the containers whose elements are scattered.
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>

int kind(int) { return 1; }
int kind(double) { return 2; }
int kind(const char *) { return 3; }
int kind(long, float) { return 4; }
int kind(float, long) { return 5; }

struct Named {
    const char *name = "shape";
    virtual ~Named() {}
};

struct Shape {
    virtual int area() { return 0; }
    int scaled(int factor) { return area() * factor; }
    double scaled(double factor) { return area() * factor; }
    static int corners(Shape *) { return 4; }
};

struct Square : Named, Shape {
    int side = 3;
    int area() override { return side * side; }
};

int main() {
    Square square;
    Shape *shape = &square;
    std::map<int, std::string> names = {{2, "two"}, {1, "one"}};
    std::set<int> ordered, none;
    std::deque<int> ends;
    for (int i = 0; i < 300; i++) ordered.insert(i * 7 % 300), ends.push_front(i);
    std::unordered_map<std::string, long double> weights = {{"lead", 11.25}};
    std::list<char> letters = {'a', 'b'};
    std::optional<int> some = 5, nothing;
    std::tuple<int, float> both = {1, 2.5f};
    return shape->scaled(1) + shape->scaled(0.5) + Shape::corners(shape);  // @end
}
