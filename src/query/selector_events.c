#include "query/selector_events.h"

#include "base/suggest.h"
#include "expr/glob.h"
#include "format/span_payload.h"

#define MAX_EVENTS_LISTED 12

static struct reel_bytes bytes_of(const char *text, size_t length)
{
	return (struct reel_bytes){ (const uint8_t *)text, length };
}

/** Whether the pattern fits the name, or a part of it between colons and slashes: "cycles" fits "cpu/cycles/u". */
static bool fits_loosely(struct reel_bytes pattern, const char *name)
{
	if (reel_glob_matches(pattern, bytes_of(name, strlen(name))))
		return true;
	size_t first = strcspn(name, ":/");
	// A span's companion repeats its durations, so "offcpu" must not mean waker:offcpu too.
	if (!name[first] || strncmp(name, REEL_WAKER_PREFIX, strlen(REEL_WAKER_PREFIX)) == 0)
		return false;
	const char *rest = name + first + 1;
	bool is_pmu = name[first] == '/' && rest[strcspn(rest, "=/")] != '=' && strchr(rest, '/') != rest;
	if (is_pmu)
		return reel_glob_matches(pattern, bytes_of(rest, strcspn(rest, "/,")));
	bool has_only_modifiers = name[first] == '/' || !rest[strspn(rest, "ukhIGHpPSDWeb")];
	return reel_glob_matches(pattern, has_only_modifiers ? bytes_of(name, first) : bytes_of(rest, strlen(rest)));
}

/** Whole names can hold commas, so they are tried first. Gives the length of the longest that starts the list. */
static size_t take_exact(const char *list, const struct reel_recording *recording, bool *wanted)
{
	size_t longest = 0;
	REEL_EACH(event, &recording->kinds) {
		size_t length = strlen((*event)->name);
		if (length > longest && strncmp(list, (*event)->name, length) == 0 &&
		    (!list[length] || list[length] == ','))
			longest = length;
	}
	REEL_EACH(event, &recording->kinds)
		if (longest && strlen((*event)->name) == longest && memcmp(list, (*event)->name, longest) == 0)
			wanted[(*event)->kind] = true;
	return longest;
}

static struct reel_error *refuse(const char *list, size_t length, const struct reel_recording *recording)
{
	REEL_AUTO_FREE char *word = strndup(list, length);
	REEL_TRY_ALLOC(word);
	struct reel_suggestion suggestion = { .word = word };
	REEL_LOCAL(reel_buffer) names = { 0 };
	for (size_t i = 0; i < recording->kinds.count; i++) {
		const char *name = recording->kinds.items[i]->name;
		reel_suggestion_offer(&suggestion, name);
		if (i <= MAX_EVENTS_LISTED)
			reel_buffer_printf(&names, "%s%s", i ? ", " : "", i < MAX_EVENTS_LISTED ? name : "...");
	}
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "the recording has no event '%s'; try %s", word, suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "the recording has no event '%s', only %s", word,
			      reel_buffer_string(&names));
}

struct reel_error *reel_select_events(const char *list, const struct reel_recording *recording, bool *wanted)
{
	for (;; list++) {
		list += strspn(list, " ");
		size_t length = take_exact(list, recording, wanted);
		if (!length) {
			length = strcspn(list, ",");
			bool is_found = false;
			REEL_EACH(event, &recording->kinds)
				if (fits_loosely(bytes_of(list, length), (*event)->name))
					is_found = wanted[(*event)->kind] = true;
			if (!is_found)
				return refuse(list, length, recording);
		}
		list += length;
		if (!*list)
			return NULL;
	}
}
