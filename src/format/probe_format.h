/*
 * A probe as it is named and stored. Its event is a tracepoint whose format we write ourselves: the system is the kind
 * of probe, the name is the function, and the arguments are ordinary fields. docs/format.md has the bytes.
 */
#pragma once

#include "format/meta.h"
#include "format/tracing.h"

#define REEL_PROBE_MAX_FIELDS 12
#define REEL_PROBE_MAX_STRINGS 4
#define REEL_PROBE_MAX_STRING 512 // Bytes, without the NUL.
#define REEL_PROBE_UNREADABLE "(unreadable)"

enum reel_probe_kind {
	REEL_NOT_A_PROBE,
	REEL_UPROBE,
	REEL_URETPROBE,
	REEL_USDT,
	REEL_UNWIND, // Where a program throws, catches or calls longjmp. It tells when a call was left without a
		     // return.
	REEL_KPROBE,
	REEL_KRETPROBE,
};

/** The bits of the field common_place, which describes the instruction that was hit. They are stored. */
enum reel_place_flag {
	REEL_PLACE_GO = 1,	  // In Go code, which has its own registers and moves its stacks.
	REEL_PLACE_INSIDE = 2,	  // Neither an entry nor a return.
	REEL_PLACE_REPEATS = 4,	  // An entry that a call in progress can jump to.
	REEL_PLACE_TAIL_CALL = 8, // The call goes on in code that cannot be followed.
	REEL_PLACE_SHARED = 16,	  // A return that may belong to no call of the probed function.
	REEL_PLACE_CATCH = 32,	  // An exception has arrived. The other places of unwinding come before the jump.
	REEL_PLACE_LEAVES = 64,	  // An entry that is also the function's last instruction.
	REEL_PLACE_LONGJMP = 128, // The field common_context has the address of the jmp_buf.
};

/** "uprobe", and so on. */
const char *reel_probe_kind_name(enum reel_probe_kind kind);
/** By the prefix of a text such as "uprobe:./server:handle". */
enum reel_probe_kind reel_probe_kind_of_text(const char *text);
enum reel_probe_kind reel_probe_kind_of_event(const struct reel_event *event);

/** The length of the braces that start at text[at], with all that they hold; 0 if none start there, or none close. */
size_t reel_braces_length(const char *text, size_t at);
/** Where a probe's arguments start, at their '{'; or NULL. Braces in a name, as in "f::{{closure}}", are not those. */
const char *reel_probe_arguments(const char *text);
/** The length of the event at `text`, up to a blank, "->" or one of `stops`. A probe's braces may hold any of these. */
size_t reel_event_text_length(const char *text, const char *stops);
/** A copy of an event's text without a probe's arguments, which is the event's name. The caller frees it. */
char *reel_event_name_of_text(const char *text);

/** Appends the head of a format: its name, made of `name`, and its id. */
void reel_format_begin(struct reel_buffer *format, const char *name, uint64_t id);
/** Appends the line of a field. */
void reel_format_field(struct reel_buffer *format, const char *type, const char *name, size_t offset, size_t size,
		       bool is_signed);
