/* What tells a profile's rows apart: who ran (a task label), and where (a code label). Threads share one numbering. */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "symbols/resolver.h"

enum reel_sort_key {
	REEL_SORT_COMM,
	REEL_SORT_PID,
	REEL_SORT_TID,
	REEL_SORT_CPU,
	REEL_SORT_TRACE, // A tracepoint's payload as text.
	REEL_SORT_SPAN,	 // What a span is labelled with: a wait's state, a system call's name.
	REEL_SORT_DSO,	 // From here on, keys are about code.
	REEL_SORT_SYM,
	REEL_SORT_ADDR,
	REEL_SORT_SRCLINE,
	REEL_SORT_KEY_COUNT,
};

struct reel_sort {
	enum reel_sort_key keys[REEL_SORT_KEY_COUNT];
	size_t count;
	unsigned mask; // Bit n is key n.
};

/** A key that is there already stays where it is. */
void reel_sort_add(struct reel_sort *sort, enum reel_sort_key key);
/** Adds the keys of a list such as "comm,dso,sym". */
struct reel_error *reel_sort_parse(struct reel_sort *sort, const char *list);
const char *reel_sort_key_name(enum reel_sort_key key);

static inline bool reel_sort_has(const struct reel_sort *sort, enum reel_sort_key key)
{
	return sort->mask >> key & 1;
}

/** Members that no key asks for are "" or 0. What cannot be named is "[unknown]". */
struct reel_row_label {
	const char *comm, *detail, *dso, *sym, *srcline; // Owned by the labels; untrusted.
	uint32_t pid, tid, cpu;				 // REEL_NO_ID if not recorded.
	uint64_t address;
	bool is_inlined;
	bool is_left_out;	    // It stands for all the code that a filter leaves out, and gets no row.
	bool is_kernel, is_unnamed; // In perf's style alone. An unnamed function has its address.
};

/** What a label says for a key; NULL if that is a number. */
static inline const char *reel_label_text(const struct reel_row_label *label, enum reel_sort_key key)
{
	return key == REEL_SORT_COMM			       ? label->comm :
	       key == REEL_SORT_DSO			       ? label->dso :
	       key == REEL_SORT_SYM			       ? label->sym :
	       key == REEL_SORT_SRCLINE			       ? label->srcline :
	       key == REEL_SORT_TRACE || key == REEL_SORT_SPAN ? label->detail :
								 NULL;
}

/** The number that a label has for one of the other keys. */
static inline uint64_t reel_label_number(const struct reel_row_label *label, enum reel_sort_key key)
{
	return key == REEL_SORT_PID ? label->pid :
	       key == REEL_SORT_TID ? label->tid :
	       key == REEL_SORT_CPU ? label->cpu :
				      label->address;
}

enum reel_label_style {
	REEL_LABELS_PLAIN,
	/** As perf report: each address without a name is a function of its own, and a thread without one is ":TID". */
	REEL_LABELS_PERF,
	REEL_LABELS_PERF_VERBOSE, // Files also have their paths, and functions their addresses.
};

/** Labels are numbered below this, and a lookup gives it on failure. */
#define REEL_LABEL_LIMIT ((UINT32_C(1) << 24) - 1)

struct reel_label_set {
	struct reel_intern keys;
	REEL_VEC(struct reel_row_label) labels; // By number.
};

struct reel_labels {
	struct reel_sort sort;
	enum reel_label_style style;
	pthread_mutex_t lock;
	struct reel_intern texts;
	struct reel_label_set tasks, code, frames;
};

/** One thread's shortcuts into the labels. Zeroed but for `shared`. */
struct reel_labeller {
	struct reel_labels *shared; // Borrowed.
	struct reel_table by_comm;
	struct reel_intern task_keys, code_keys, details;
	REEL_VEC(uint32_t) task_numbers, code_numbers; // By the numbers of those keys.
	REEL_VEC(uint32_t) by_function[4]; // Numbers plus one: of code and of frame labels, then both inlined.
	uint32_t left_out;		   // Likewise.
};

/** `detail` is the text for the keys trace and span; else NULL. */
uint32_t reel_label_task(struct reel_labeller *labeller, const char *comm, const char *detail,
			 const struct reel_record *record);
/** The row that a frame belongs to, or with `as_frame` its line in a call tree. */
uint32_t reel_label_code(struct reel_labeller *labeller, const struct reel_frame *frame, bool as_frame);
/** The code label that has `is_left_out`. */
uint32_t reel_label_left_out(struct reel_labeller *labeller);

/** One more than reel_label_code gave for the function of that number, without address, line or inlining; else 0. */
REEL_INLINE uint32_t reel_label_known_function(const struct reel_labeller *labeller, uint32_t number)
{
	return REEL_LIKELY(number < labeller->by_function[0].count) ? labeller->by_function[0].items[number] : 0;
}

/** Alphabetical order, for labels whose equal texts are one pointer. */
int reel_label_compare(const struct reel_row_label *a, const struct reel_row_label *b);
/** Gives each label its place in alphabetical order, which unlike its number is the same in every run. */
uint32_t *reel_label_ranks(const struct reel_label_set *set);

void reel_labeller_release(struct reel_labeller *labeller);
void reel_labels_release(struct reel_labels *labels);
