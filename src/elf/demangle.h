/* C++ and Rust names as people write them. */
#pragma once

#include "base/buffer.h"

/** Appends the name without parameters, return type or Rust's hash. What is not mangled is appended as it is. */
void reel_demangle(const char *name, struct reel_buffer *out);
