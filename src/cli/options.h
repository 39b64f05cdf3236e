/* Command lines, described by tables that also give the help text. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/** Stores an option's value in `field`. The value is NULL if the option has none, or an optional one is left out. */
typedef struct reel_error *reel_option_fn(void *field, const char *value);

struct reel_option {
	char letter;	   // Or 0.
	const char *name;  // Without dashes; or NULL.
	const char *value; // NULL for a flag, "FILE" for a value, "[=MODE]" for an optional one.
	reel_option_fn *set;
	size_t offset;	  // Of the field in the group's target.
	const char *help; // One line. NULL hides the option: for aliases, and for perf's flags that change nothing.
};

struct reel_option_group {
	const char *title;
	const struct reel_option *options; // Ends with a zeroed entry.
	void *target;
};

/** Borrowed strings; a vector as in base/vec.h. Release it with reel_vec_release. */
struct reel_words_list {
	const char **items;
	size_t count, capacity;
};

reel_option_fn reel_option_flag;     // bool, set.
reel_option_fn reel_option_unflag;   // bool, cleared.
reel_option_fn reel_option_string;   // const char *.
reel_option_fn reel_option_list;     // struct reel_words_list; repeatable.
reel_option_fn reel_option_unsigned; // unsigned.
reel_option_fn reel_option_u64;	     // uint64_t.
reel_option_fn reel_option_duration; // uint64_t, in ns.
reel_option_fn reel_option_size;     // uint64_t, in bytes.
reel_option_fn reel_option_ignore;
/** For a flag of perf's that cannot be honoured. The option is hidden, and its `help` says what to do instead. */
reel_option_fn reel_option_refuse;

struct reel_command {
	const char *name;
	const char *summary;	  // One line, in lower case.
	const char *usage;	  // What follows "perfreel NAME".
	const char *details;	  // Paragraphs for the help; or NULL.
	const char *examples;	  // Lines.
	bool runs_program;	  // Options end at the first plain word.
	bool is_for_perf_scripts; // It is there so that scripts written for perf run, and the help lists it apart.
	/** argv[0] is the command's name. An error is printed and decides the exit status; otherwise *status does. */
	struct reel_error *(*run)(int argc, char **argv, int *status);
};

/**
 * Where two groups have the same option, the first wins. Plain words go to `plain`; if that is NULL they are refused.
 * --help prints the help and exits.
 */
struct reel_error *reel_options_parse(const struct reel_command *command, const struct reel_option_group *groups,
				      size_t group_count, int argc, char **argv, struct reel_words_list *plain);
