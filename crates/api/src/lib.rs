//! What CUDA's functions are called, what they take, and where they are in stripped code.
