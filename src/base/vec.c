#include "base/vec.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

/* `items` points to a pointer of any type, so it is copied rather than cast. */
bool reel_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = REEL_MAX(wanted, *capacity + *capacity / 2 + 1);
	void *array;
	memcpy(&array, items, sizeof array);
	array = reallocarray(array, grown, item_size);
	if (!array)
		return false;
	memcpy(items, &array, sizeof array);
	*capacity = grown;
	return true;
}

bool reel_vec_set_count(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size)
{
	if (wanted > *capacity && !reel_vec_grow(items, capacity, wanted, item_size))
		return false;
	if (wanted > *count) {
		char *array;
		memcpy(&array, items, sizeof array);
		memset(array + *count * item_size, 0, (wanted - *count) * item_size);
	}
	*count = wanted;
	return true;
}

void reel_vec_auto_free(void *vec)
{
	reel_auto_free(vec);
}
