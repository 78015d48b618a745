//! Breakpoints, stepping, focus and frames, for every back end.
