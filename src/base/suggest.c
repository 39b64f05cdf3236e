#include "base/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/arith.h"

enum { LONGEST = 96 };

/* Insertions, deletions, replacements and swaps of neighbours, without regard to case. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char cost[LONGEST + 1][LONGEST + 1];
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
			unsigned best = REEL_MIN(cost[i - 1][j], cost[i][j - 1]) + 1U;
			best = REEL_MIN(best, (unsigned)cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = REEL_MIN(best, cost[i - 2][j - 2] + 1U);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void reel_suggestion_offer(struct reel_suggestion *suggestion, const char *name)
{
	size_t typed = strlen(suggestion->word), length = strlen(name);
	if (!typed || typed > LONGEST || length > LONGEST)
		return;
	unsigned distance = edit_distance(suggestion->word, typed, name, length);
	unsigned allowed = REEL_MIN(1 + typed / 5, 3);
	if (typed >= 3 && strncmp(suggestion->word, name, typed) == 0)
		distance = REEL_MIN(distance, allowed); // An abbreviation.
	if (distance <= allowed && distance < typed && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = name;
		suggestion->distance = distance;
	}
}
