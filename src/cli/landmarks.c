#include "cli/landmarks.h"

#include "elf/kallsyms.h"

struct reel_error *reel_landmarks_load(struct reel_landmarks *landmarks)
{
	struct reel_kallsyms_reader reader = { 0 };
	reel_error_free(reel_kallsyms_reader_open(&reader));
	bool fits = true;
	struct reel_landmark open = { 0 };
	// The kernel's own functions come first, in the order of their addresses.
	for (struct reel_kallsyms_line line; fits && reel_kallsyms_reader_next(&reader, &line) && !line.module;) {
		if (line.address <= open.start)
			continue;
		open.end = line.address;
		fits = !open.name || reel_vec_push(landmarks, open);
		open = (struct reel_landmark){ line.address, 0, reel_waker_landmark(line.name) };
		if (!strcmp(line.name, "_etext"))
			break;
	}
	reel_kallsyms_reader_release(&reader);
	return fits ? NULL : reel_error_nomem();
}

const char *reel_landmarks_name(void *context, const struct reel_record *record, uint64_t address)
{
	(void)record;
	const struct reel_landmarks *landmarks = context;
	REEL_EACH(landmark, landmarks)
		if (address > landmark->start && address <= landmark->end) // It is a return address.
			return landmark->name;
	return NULL;
}
