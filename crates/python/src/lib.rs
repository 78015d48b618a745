//! The Python stacks of another process.
