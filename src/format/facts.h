/*
 * Marks and the causes of snapshots. They are samples of the synthetic events perfreel:mark and perfreel:trigger, so
 * they survive pipes, cuts and merges, and stock perf reads them as it reads BPF output.
 */
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "format/sample.h"

#define REEL_MARK_EVENT "perfreel:mark"
#define REEL_TRIGGER_EVENT "perfreel:trigger"
/** Longer texts are cut, at a character's boundary, when they are stored. */
#define REEL_FACT_MAX_TEXT 4000

/** These numbers are stored. A reader may meet higher ones: they are causes that it cannot name. */
enum reel_fact_kind {
	REEL_FACT_MARK,
	REEL_FACT_EVENT,    // An event met a condition.
	REEL_FACT_SPAN,	    // A span passed a threshold.
	REEL_FACT_RATE,	    // An event came too often.
	REEL_FACT_EXIT,	    // A watched process failed.
	REEL_FACT_PRESSURE, // Tasks stalled for CPU, memory or I/O.
	REEL_FACT_SIGNAL,
	REEL_FACT_CONTROL,
};

/** These numbers are stored too. */
enum reel_fact_unit {
	REEL_UNIT_NONE, // There is no value.
	REEL_UNIT_NUMBER,
	REEL_UNIT_SIGNED, // An int64_t.
	REEL_UNIT_NS,
	REEL_UNIT_PER_SECOND,
	REEL_UNIT_SIGNAL,
	REEL_UNIT_STATUS, // An exit status.
	REEL_UNIT_PPM,	  // A share, in millionths.
};

struct reel_fact {
	uint32_t kind; // enum reel_fact_kind.
	uint32_t unit; // enum reel_fact_unit.
	uint64_t time;
	uint64_t value;
	uint64_t held_back;	// Firings that gave no snapshot, since the last one that did.
	uint32_t pid, tid, cpu; // Whom it concerns; REEL_NO_ID where that is nobody.
	bool is_open;		// The span had not ended, so `value` is its age.
	const char *text;	// Borrowed, untrusted. A mark's text, or a trigger's rule as it was typed.
	const char *detail;	// Borrowed, untrusted. What happened, in words; may be "". NULL is stored as "".
};

/** Appends both events, unless they are there. The meta must have an event already, whose samples carry an id. */
struct reel_error *reel_facts_declare(struct reel_meta *meta);
/** Appends one event of this kind, unless it is there. Its samples have a payload, and `more_fields`. */
struct reel_error *reel_fact_event_declare(struct reel_meta *meta, const char *name, uint64_t more_fields);
/** Appends a text to a payload, with a NUL. NULL is stored as "". */
void reel_fact_put_text(struct reel_buffer *payload, const char *text);
/** Whether it is one of the two events, or of format/wait_notes.h. Their samples are no work: keep them out of
 * profiles. */
bool reel_event_is_fact(const struct reel_event *event);
/** Appends the fact as a whole SAMPLE record. `meta` has both events. False if it does not, or memory ran out. */
bool reel_fact_encode(const struct reel_meta *meta, const struct reel_fact *fact, struct reel_buffer *out);
/** False for any other record, and for a damaged payload. The strings point into the record. */
bool reel_fact_decode(const struct reel_record *record, struct reel_fact *fact);

/** "mark", "event", "span", "rate", "exit", "pressure", "signal", "control", or else "unknown". */
const char *reel_fact_kind_name(uint32_t kind);
/** "ns", "per_second", "signal", "status", "ppm", or "" for a plain number. */
const char *reel_fact_unit_name(uint32_t unit);
/** "212 ms", "SIGSEGV", "status 3"; "" where there is no value. */
struct reel_label reel_fact_value(const struct reel_fact *fact);
/** One escaped line, without the time or a newline: "req > 150ms: 212 ms, thread 71". For a mark, its text. */
void reel_fact_print(const struct reel_fact *fact, struct reel_buffer *out);
/** An object with kind, time_ns, and text (a mark) or rule, value, unit, open, held_back and detail; pid and tid. */
void reel_fact_json(const struct reel_fact *fact, struct reel_json *json, const char *key);
