#pragma once

// Defined only in other.cpp.
struct Hidden;
Hidden *make_hidden();
