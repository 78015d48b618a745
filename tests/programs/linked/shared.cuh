// Both files compile this, and the link keeps one copy.
template <class T> __device__ __noinline__ T clamp_to(T value, T limit) {
    T clamped = value < limit ? value : limit;
    return clamped; // @clamp
}
