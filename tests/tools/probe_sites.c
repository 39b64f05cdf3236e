/*
 * probe_sites FILE: prints where the entry and return probes of every function would go, without planting any.
 * Each line is "START END NAME" and then "refused WHY", or for each place "e", "r" or "t" (entry, return, tail call)
 * with its address. A function that only the unwind table knows has the name "-".
 */
#include "elf/probe_sites.h"

#include <inttypes.h>
#include <stdio.h>

#include "os/io.h"

static void print_function(const struct reel_code *code, uint64_t start)
{
	struct reel_code_range range;
	if (!reel_code_range_at(code, start, &range) || range.start != start || reel_code_is_stub(code, start) ||
	    strstr(range.name, ".cold"))
		return;
	char address[32];
	snprintf(address, sizeof address, "%#" PRIx64, start);
	REEL_LOCAL(reel_probe_places) entries = { 0 };
	REEL_LOCAL(reel_probe_places) returns = { 0 };
	REEL_AUTO(reel_error) error = reel_probe_find_entries(code, address, 0, &entries);
	error = error ? error : reel_probe_find_returns(code, address, &returns);
	printf("%" PRIx64 " %" PRIx64 " ", start, range.end);
	for (const char *letter = *range.name ? range.name : "-"; *letter; letter++)
		putchar(*letter == ' ' ? '_' : *letter);
	if (error) {
		printf(" refused %s\n", error->message);
		return;
	}
	REEL_EACH(place, &entries.list)
		printf(" e%" PRIx64, place->address);
	REEL_EACH(place, &returns.list)
		printf(" %c%" PRIx64, place->flags & REEL_PLACE_TAIL_CALL ? 't' : 'r', place->address);
	putchar('\n');
}

int main(int argc, char **argv)
{
	REEL_LOCAL(reel_code) code = { 0 };
	REEL_LOCAL(reel_table) seen = { 0 };
	REEL_AUTO_CLOSE int fd = argc == 2 ? reel_io_open_regular(AT_FDCWD, argv[1]) : -1;
	REEL_AUTO(reel_error) error = reel_code_open(&code, fd);
	error = error ? error : reel_code_index(&code);
	if (error) {
		fprintf(stderr, "probe_sites: %s\n", error->message);
		return 1;
	}
	for (size_t i = 0; i < code.symbols.count + code.unwound.count; i++) {
		uint64_t start = i < code.symbols.count ? code.symbols.items[i].start :
							  code.unwound.items[i - code.symbols.count].start;
		if (!reel_table_find(&seen, start) && reel_table_put(&seen, start))
			print_function(&code, start);
	}
	return 0;
}
