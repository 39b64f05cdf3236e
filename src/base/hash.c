#include "base/hash.h"

#include <xxhash.h>

uint64_t reel_hash_bytes(const void *data, size_t size)
{
	static const char randomly_placed;
	return XXH3_64bits_withSeed(data, size, (uintptr_t)&randomly_placed);
}
