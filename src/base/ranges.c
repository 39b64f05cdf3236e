#include "base/ranges.h"

#include <ctype.h>
#include <errno.h>

/* The first range that ends at or after `number`. */
static size_t lower_bound(const struct reel_ranges *set, uint32_t number)
{
	size_t low = 0, high = set->ranges.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (set->ranges.items[middle].last < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool reel_ranges_add(struct reel_ranges *set, uint32_t first, uint32_t last)
{
	if (!reel_vec_reserve(&set->ranges, set->ranges.count + 1))
		return false;
	struct reel_number_range *items = set->ranges.items;
	size_t begin = lower_bound(set, first ? first - 1 : 0), end = begin;
	for (; end < set->ranges.count && items[end].first <= (uint64_t)last + 1; end++) {
		first = REEL_MIN(first, items[end].first);
		last = REEL_MAX(last, items[end].last);
	}
	memmove(items + begin + 1, items + end, (set->ranges.count - end) * sizeof *items);
	items[begin] = (struct reel_number_range){ first, last };
	set->ranges.count = set->ranges.count + 1 - (end - begin);
	return true;
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

static bool read_number(const char **text, uint32_t max, uint32_t *number)
{
	const char *start = skip_blanks(*text);
	char *end;
	errno = 0;
	unsigned long long value = strtoull(start, &end, 10);
	*text = skip_blanks(end);
	*number = value;
	return isdigit((unsigned char)*start) && !errno && value <= max;
}

struct reel_error *reel_ranges_parse(struct reel_ranges *set, const char *list, uint32_t max)
{
	for (const char *at = skip_blanks(list); *at; at = skip_blanks(at + (*at == ','))) {
		uint32_t first, last;
		bool valid = read_number(&at, max, &first);
		last = first;
		if (valid && *at == '-') {
			at++;
			valid = read_number(&at, max, &last) && first <= last;
		}
		if (!valid || (*at && *at != ','))
			return reel_error_new(REEL_ERR_USAGE, "'%s' is not a list of numbers up to %u, such as 0-3,8",
					      list, max);
		REEL_TRY_ALLOC(reel_ranges_add(set, first, last));
	}
	return NULL;
}

bool reel_ranges_has(const struct reel_ranges *set, uint32_t number)
{
	size_t at = lower_bound(set, number);
	return at < set->ranges.count && set->ranges.items[at].first <= number;
}

uint64_t reel_ranges_count(const struct reel_ranges *set)
{
	uint64_t count = 0;
	REEL_EACH(range, &set->ranges)
		count += (uint64_t)range->last - range->first + 1;
	return count;
}

void reel_ranges_print(const struct reel_ranges *set, struct reel_buffer *out)
{
	REEL_EACH(range, &set->ranges) {
		reel_buffer_printf(out, "%s%u", range == set->ranges.items ? "" : ",", range->first);
		if (range->last != range->first)
			reel_buffer_printf(out, "-%u", range->last);
	}
}

void reel_ranges_release(struct reel_ranges *set)
{
	reel_vec_release(&set->ranges);
}
