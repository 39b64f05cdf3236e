#include "cli/report_graph.h"

#include <stdio.h>

#include "cli/profile_options.h"

static const char *const forms[] = { "graph", "fractal", "flat", "folded", NULL }; // As enum reel_tree_form.
static const char *const values[] = { "percent", "period", "count", NULL };	   // As enum reel_tree_value.
static const char *const orders[] = { "callee", "caller", NULL }; // As enum reel_tree_direction: what is at the top.

/* -1 if the word is none of them. */
static int find_word(const char *const *words, const char *word, size_t length)
{
	for (int i = 0; words[i]; i++)
		if (strlen(words[i]) == length && memcmp(words[i], word, length) == 0)
			return i;
	return -1;
}

/* The first number is a percentage, and a second one limits the branches. */
static bool read_word(struct reel_graph_choice *choice, const char *word, unsigned *numbers)
{
	int form = find_word(forms, word, strlen(word)), value = find_word(values, word, strlen(word));
	int order = find_word(orders, word, strlen(word));
	if (form >= 0) {
		choice->style.form = form;
	} else if (value >= 0) {
		choice->style.value = value;
	} else if (order >= 0) {
		choice->direction = order;
		choice->has_direction = true;
	} else if (strcmp(word, "none") == 0) {
		choice->is_off = true;
	} else if (strcmp(word, "function") != 0) {
		bool is_limit = (*numbers)++;
		REEL_AUTO(reel_error) no_number = is_limit ? reel_option_unsigned(&choice->style.most_lines, word) :
							     reel_option_percent(&choice->least_percent, word);
		choice->has_percent = choice->is_percent_last = true;
		choice->names_form |= is_limit;
		return !no_number;
	}
	choice->names_form |= form >= 0 || value > 0;
	return true;
}

struct reel_error *reel_option_graph(void *field, const char *value)
{
	struct reel_graph_choice *choice = field;
	REEL_AUTO_FREE char *words = strdup(value ? value : "");
	REEL_TRY_ALLOC(words);
	choice->is_given = true;
	choice->is_off = false;
	unsigned numbers = 0;
	char *rest;
	for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
		if (!read_word(choice, word, &numbers))
			return reel_error_new(
				REEL_ERR_USAGE,
				"'%s' is not caller, callee, none, a percentage, or one of perf's graph, fractal, flat, folded, period and count",
				word);
	return NULL;
}

/* A list that starts well is a value even if it ends badly, so that it gets that error and is not taken for an input.
 */
static bool is_value(const char *text)
{
	REEL_AUTO(reel_error) refused = reel_option_graph(&(struct reel_graph_choice){ 0 }, text);
	size_t first = strcspn(text, ",");
	return (*text && !refused) || find_word(forms, text, first) >= 0 || find_word(orders, text, first) >= 0;
}

struct reel_error *reel_graph_attach_values(int argc, char **argv, struct reel_arena *arena)
{
	for (int i = 1; i + 1 < argc && strcmp(argv[i], "--") != 0; i++) {
		bool ends_in_g = argv[i][0] == '-' && strcmp(argv[i] + 1 + strspn(argv[i] + 1, "fnqvGU"), "g") == 0;
		if ((!ends_in_g && strcmp(argv[i], "--call-graph") != 0) || !is_value(argv[i + 1]))
			continue;
		size_t size = strlen(argv[i + 1]) + sizeof "-g";
		char *joined = reel_arena_alloc(arena, size);
		REEL_TRY_ALLOC(joined);
		snprintf(joined, size, "-g%s", argv[i + 1]);
		argv[i + 1] = joined;
	}
	return NULL;
}
