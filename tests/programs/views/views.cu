// Library types whose elements have a length and no mark at their end.
#include <cuda/std/span>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>

__global__ void first_letter(cuda::std::span<char> letters, std::string_view word) {
    cuda::std::span<char, 2> pair(letters.data(), 2);
    letters[0] = pair[1]; // @kernel
}

int main() {
    char text[] = "hello, world";
    std::string_view word(text, 5), none;
    std::u16string_view wide(u"abc", 2);
    std::span<char> letters(text + 7, 3);
    std::span<char, 2> two(text, 2);
    std::initializer_list<char> listed = {'a', 'b'};
    struct { char code[3], rest[4]; } record = {{'a', 'b', 'c'}, "def"};
    std::optional<int> some = 5, nothing;
    std::tuple<int, double> both(1, 2.5);
    char *copy;
    cudaMalloc(&copy, sizeof text); // @host
    cudaMemcpy(copy, text, sizeof text, cudaMemcpyHostToDevice);
    first_letter<<<1, 1>>>({copy, 3}, {copy + 7, 4});
    return cudaDeviceSynchronize();
}
