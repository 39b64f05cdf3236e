/* Growable arrays of any type. A zeroed vector is empty. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

/** `REEL_VEC(int) numbers = { 0 };` */
#define REEL_VEC(type)                                                                                                 \
	struct {                                                                                                       \
		type *items;                                                                                           \
		size_t count, capacity;                                                                                \
	}
/** A local vector whose array is freed at the end of the scope. */
#define REEL_LOCAL_VEC(type) __attribute__((cleanup(reel_vec_auto_free))) REEL_VEC(type)

/** These three give false, and change nothing, when memory runs out. They evaluate `vec` more than once. */
#define reel_vec_reserve(vec, wanted)                                                                                  \
	((size_t)(wanted) <= (vec)->capacity ||                                                                        \
	 reel_vec_grow(&(vec)->items, &(vec)->capacity, wanted, sizeof *(vec)->items))
#define reel_vec_push(vec, ...)                                                                                        \
	(reel_vec_reserve(vec, (vec)->count + 1) ?                                                                     \
		 ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true) :                                  \
		 false)
/** New items are zeroed. */
#define reel_vec_resize(vec, wanted)                                                                                   \
	reel_vec_set_count(&(vec)->items, &(vec)->count, &(vec)->capacity, wanted, sizeof *(vec)->items)

#define reel_vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define reel_vec_sort(vec, compare)                                                                                    \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)
#define reel_vec_release(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)
/** Declares `item` as a pointer to each element in turn. */
#define REEL_EACH(item, vec)                                                                                           \
	for (__typeof__(*(vec)->items) *(item) = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; (item)++)

bool reel_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
bool reel_vec_set_count(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size);
void reel_vec_auto_free(void *vec);
