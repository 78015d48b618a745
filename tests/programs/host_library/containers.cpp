// The types of libstdc++ beyond vectors, maps and strings of bytes.
#include <atomic>
#include <bitset>
#include <complex>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <stack>
#include <string>
#include <string_view>
#include <unordered_map>
#include <valarray>
#include <variant>
#include <vector>

struct alignas(32) Aligned { int first, second; };

template <> struct std::less<Aligned *> {
    bool operator()(Aligned *a, Aligned *b) const { return a->first < b->first; }
};

struct ByLastDigit {
    bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int main() {
    std::variant<int, std::string> word = "hi", number = 4;
    std::string_view prefix("hello world", 5);
    std::string name = "tile";
    std::wstring wide = L"wide é", long_wide = L"longer than its own buffer";
    std::u16string utf16 = u"\U0001f600 16";
    std::u32string_view utf32(U"thirty-two", 6);
    const wchar_t *wide_pointer = L"pointed\n";
    char16_t wide_array[4] = u"ab";
    wchar_t letter = L'é';
    std::forward_list<int> forward{1, 2, 3};
    std::list<double> linked{0.5, 1.5};
    std::deque<int> both_ends{7, 8, 9};
    std::set<int> sorted{5, 3};
    std::stack<int> stack(both_ends);
    std::queue<int> queue(both_ends);
    std::priority_queue<int> heap;
    heap.push(1), heap.push(6);
    std::bitset<70> bits(0b1010);
    bits[68] = true;
    std::valarray<float> samples{1, 2, 4};
    std::atomic<int> counter{41};
    std::atomic<bool> flag{true};
    std::atomic<const char *> message{"sent"};
    std::complex<double> z{1, -2};
    int target = 12;
    std::reference_wrapper<int> alias(target);
    std::optional<int> some = 0, none;
    std::unique_ptr<int> owner(new int(3)), nobody;
    std::map<int, int> squares{{2, 4}, {3, 9}};
    std::unordered_map<std::string, double> weights{{"bias", 0.25}};
    auto entry = squares.begin();
    auto weight = weights.begin();
    auto link = linked.begin();
    auto next = forward.begin();
    auto end = ++both_ends.begin();
    std::list<Aligned> aligned_list{{1, 2}};
    std::unordered_map<int, Aligned> aligned_map{{7, {3, 4}}};
    int Aligned::*member = &Aligned::first, Aligned::*no_member = nullptr;
    std::multiset<int> repeated{2, 2, 3};
    std::set<int, ByLastDigit> digits{13};
    std::map<int, int, ByLastDigit> by_digit{{13, 4}};
    std::set<std::pair<int, int>> pairs{{1, 2}};
    std::pair<int, int> pair{1, 2};
    std::set<Aligned *> by_first{&aligned_list.front()};
    Aligned alike{1, 9}, *to_alike = &alike;
    digits.count(0), pairs.count(pair), by_first.count(to_alike);
    std::map<float, int> rates{{0.1f, 7}};
    std::set<int, std::less<>> transparent{1, 2};
    std::optional<std::string> unnamed;
    auto shared = std::make_shared<int>(5), sharer = shared;
    std::weak_ptr<int> watcher = shared, late = std::make_shared<int>(6);
    std::vector<int> rising{1, 2, 3};
    auto last = rising.rbegin(), before_first = rising.rend();
    std::list<int> chain{4, 5, 6};
    auto chain_last = chain.rbegin(), chain_first = std::prev(chain.rend()), chain_end = chain.rend();
    std::map<int, int> doubles;
    for (int i = 0; i < 7; i++) doubles[i] = 2 * i;
    std::map<int, int>::reverse_iterator down[8];
    for (int i = 0; i < 8; i++) down[i] = std::next(doubles.rbegin(), i);
    std::deque<int> blocks;
    for (int i = 0; i < 130; i++) blocks.push_back(i);
    auto blocks_last = blocks.rbegin(), across_blocks = blocks_last + 2;
    return 0; // @filled
}
