/* Checks the files of a simulated recording against the simulation's truth. Any difference ends the test. */
#pragma once

#include "support/check.h"
#include "support/simulation.h"

struct reel_audited_file {
	char path[128];
	struct reel_saved saved; // Without its pointers.
	uint32_t flags;		 // Of its coverage.
	uint64_t samples, unnamed, lost, exits;
	uint64_t added; // Samples of events that the test declared.
	struct reel_range unnamed_range;
};

/** `REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);` makes and enters a folder, until it is released. */
struct reel_audit {
	const struct reel_simulation *simulation; // Borrowed.
	char folder[256];
	REEL_VEC(struct reel_audited_file) files;
	size_t failures;
};

struct reel_audit reel_audit_make(const struct reel_simulation *simulation);
void reel_audit_release(struct reel_audit *audit);
/** A reel_saved_fn that lists the file; the context is the audit. */
void reel_audit_note(void *context, const struct reel_saved *saved);
/**
 * Reads each file alone. It must be sorted, hold every sample of its range exactly once, and misname none. The counts
 * in `files` are filled in.
 */
void reel_audit_check(struct reel_audit *audit);
/** The same, and the files must cover the whole run, one after another. */
void reel_audit_check_rotation(struct reel_audit *audit);
