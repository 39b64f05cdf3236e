/* Sums over time, however they are coarsened, against a list of the spans that went in. */
#include "analysis/time_sums.h"
#include "support/check.h"

enum { BUCKETS = 37, WIDTH = 10, TASKS = 5, ITEMS = 3, SPANS = 400 };

struct span {
	uint64_t start, end;
	uint32_t task, item;
};

static void add_span(struct reel_time_sums *cells, struct span span, const uint32_t *tasks)
{
	uint64_t key = reel_time_sum_key(0, tasks[span.task], span.item);
	size_t first = span.start / cells->width, last = (span.end - 1) / cells->width;
	assert_true(reel_time_sums_add(cells, first,
				       (struct reel_time_sum){ key, (first + 1) * cells->width - span.start, 1, 0 }));
	assert_true(reel_time_sums_add(cells, last,
				       (struct reel_time_sum){ key, span.end - (last + 1) * cells->width, 0, 1 }));
}

static void check_key(const struct reel_time_sums *cells, const struct span *spans, const uint32_t *tasks, uint64_t key)
{
	uint64_t filling = 0;
	for (size_t bucket = 0; bucket < cells->bucket_count; bucket++) {
		uint64_t start = bucket * cells->width, end = start + cells->width, truth = 0;
		for (const struct span *span = spans; span < spans + SPANS; span++)
			if (reel_time_sum_key(0, tasks[span->task], span->item) == key)
				truth += reel_sub_saturating(REEL_MIN(end, span->end), REEL_MAX(start, span->start));
		uint64_t held = filling * cells->width;
		REEL_EACH_SLOT(struct reel_time_sum, cell, &cells->buckets[bucket]) {
			held += cell->key == key ? cell->weight : 0;
			filling += cell->key == key ? cell->entered - cell->left : 0;
		}
		assert_int_equal(held, truth);
	}
	assert_int_equal(filling, 0);
}

static void each_bucket_holds_the_time_that_spans_spend_in_it(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 50; round++) {
		uint64_t seed = round;
		uint32_t tasks[TASKS] = { 0, 1, 2, 3, 4 };
		struct span spans[SPANS];
		REEL_LOCAL(reel_time_sums) cells = { 0 };
		assert_true(reel_time_sums_init(&cells, BUCKETS, WIDTH));
		for (struct span *span = spans; span < spans + SPANS; span++) {
			span->start = reel_random(&seed, BUCKETS * WIDTH);
			span->end = span->start + 1 + reel_random(&seed, BUCKETS * WIDTH - span->start);
			span->task = reel_random(&seed, TASKS);
			span->item = reel_random(&seed, ITEMS);
			add_span(&cells, *span, tasks);
			if (reel_random(&seed, SPANS / 2))
				continue;
			tasks[reel_random(&seed, TASKS)] = 0;
			assert_true(reel_time_sums_coarsen(&cells, reel_random(&seed, 3), tasks));
		}
		for (uint32_t key = 0; key < TASKS * ITEMS; key++)
			check_key(&cells, spans, tasks, reel_time_sum_key(0, key / ITEMS, key % ITEMS));
	}
}

static void sorting_keeps_every_cell(void **state)
{
	(void)state;
	uint64_t seed = 0;
	for (unsigned bits = 1; bits < 64; bits += 7) {
		struct reel_time_sum cells[SPANS];
		uint64_t sum = 0;
		for (size_t i = 0; i < SPANS; i++) {
			uint64_t key = reel_random(&seed, 0) >> (64 - bits);
			cells[i] = (struct reel_time_sum){ .key = key, .weight = ~key };
			sum += key;
		}
		assert_true(reel_time_sums_sort(cells, SPANS));
		for (size_t i = 0; i < SPANS; i++) {
			assert_true(cells[i].weight == ~cells[i].key && (!i || cells[i - 1].key <= cells[i].key));
			sum -= cells[i].key;
		}
		assert_int_equal(sum, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_bucket_holds_the_time_that_spans_spend_in_it),
		cmocka_unit_test(sorting_keeps_every_cell),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
