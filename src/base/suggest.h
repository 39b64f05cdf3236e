/* Finds the name that a mistyped word was meant to be. */
#pragma once

struct reel_suggestion {
	const char *word; // Borrowed; what was typed.
	const char *best; // Borrowed; the closest name offered so far, or NULL while none is close.
	unsigned distance;
};

void reel_suggestion_offer(struct reel_suggestion *suggestion, const char *name);
