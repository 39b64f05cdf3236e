/* Hashes bytes, for tables in memory. The result differs between runs, so that no input can choose its collisions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t reel_hash_bytes(const void *data, size_t size);
