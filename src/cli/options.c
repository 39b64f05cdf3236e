#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/suggest.h"
#include "base/units.h"
#include "recorder/files/retention.h"

struct parser {
	const struct reel_command *command;
	const struct reel_option_group *groups;
	size_t group_count;
	char **words; // The next one; the list ends with NULL.
};

struct match {
	const struct reel_option *option; // NULL if there is none.
	void *target;
};

/* By name if there is one, else by letter. */
static struct match find(const struct parser *parser, char letter, const char *name)
{
	for (size_t i = 0; i < parser->group_count; i++)
		for (const struct reel_option *option = parser->groups[i].options; option && option->set; option++)
			if (name ? option->name && strcmp(option->name, name) == 0 : option->letter == letter)
				return (struct match){ option, parser->groups[i].target };
	return (struct match){ 0 };
}

static bool value_is_optional(const struct reel_option *option)
{
	return option->value && option->value[0] == '[';
}

static void print_option(const struct parser *parser, const struct reel_option *option)
{
	enum { HELP_COLUMN = 30 };
	bool has_letter = option->letter && find(parser, option->letter, NULL).option == option;
	if (!option->help || option->set == reel_option_refuse ||
	    (option->name && find(parser, 0, option->name).option != option))
		return;
	int width = has_letter ? printf("  -%c%s", option->letter, option->name ? ", " : "") : printf("      ");
	if (option->name)
		width += printf("--%s", option->name);
	if (option->value)
		width += printf("%s%s", value_is_optional(option) ? "" : " ", option->value);
	if (width >= HELP_COLUMN - 1) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static void print_lines(const char *indent, const char *text)
{
	while (*text) {
		int length = strcspn(text, "\n"), blanks = *indent ? strspn(text, " ") : 0;
		printf("%s%.*s\n", length ? indent : "", length - blanks, text + blanks);
		text += length + (text[length] == '\n');
	}
}

static _Noreturn void print_help(const struct parser *parser)
{
	const struct reel_command *command = parser->command;
	printf("perfreel %s: %s\n\nUsage: perfreel %s %s\n", command->name, command->summary, command->name,
	       command->usage);
	if (command->details) {
		putchar('\n');
		print_lines("", command->details);
	}
	for (size_t i = 0; i < parser->group_count; i++) {
		const struct reel_option_group *group = &parser->groups[i];
		if (group->title && group->options && group->options->set)
			printf("\n%s:\n", group->title);
		for (const struct reel_option *option = group->options; option && option->set; option++)
			print_option(parser, option);
	}
	if (command->examples) {
		printf("\nExamples:\n");
		print_lines("  ", command->examples);
	}
	exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static struct reel_error *unknown_option(const struct parser *parser, const char *dashes, const char *name)
{
	struct reel_suggestion suggestion = { .word = name };
	for (size_t i = 0; i < parser->group_count; i++)
		for (const struct reel_option *option = parser->groups[i].options; option && option->set; option++)
			if (option->name && option->set != reel_option_refuse)
				reel_suggestion_offer(&suggestion, option->name);
	reel_suggestion_offer(&suggestion, "help");
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "unknown option %s%s; did you mean --%s?", dashes, name,
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "unknown option %s%s; 'perfreel %s --help' lists the options", dashes,
			      name, parser->command->name);
}

/* `attached` is the value that came in the same word, or NULL. */
static struct reel_error *apply(struct parser *parser, struct match match, const char *spelling, const char *attached)
{
	const struct reel_option *option = match.option;
	if (option->set == reel_option_refuse)
		return reel_error_remedy(reel_error_context(option->set(NULL, NULL), "%s", spelling), "%s",
					 option->help);
	if (attached && !option->value)
		return reel_error_new(REEL_ERR_USAGE, "%s takes no value", spelling);
	if (!attached && option->value && !value_is_optional(option)) {
		if (!*parser->words)
			return reel_error_new(REEL_ERR_USAGE, "%s needs a value: %s %s", spelling, spelling,
					      option->value);
		attached = *parser->words++;
	}
	struct reel_error *error = option->set(match.target ? (char *)match.target + option->offset : NULL, attached);
	return error ? reel_error_context(error, "%s", spelling) : NULL;
}

/* perf takes the start of an option's name if no other starts so. A script that calls us perf may rely on it. */
static struct match find_abbreviated(const struct parser *parser, const char *start)
{
	const char *name = NULL;
	for (size_t i = 0; i < parser->group_count; i++) {
		for (const struct reel_option *option = parser->groups[i].options; option && option->set; option++) {
			if (!option->name || strncmp(option->name, start, strlen(start)) != 0)
				continue;
			if (name && strcmp(name, option->name) != 0)
				return (struct match){ 0 };
			name = option->name;
		}
	}
	return name ? find(parser, 0, name) : (struct match){ 0 };
}

static struct reel_error *parse_long(struct parser *parser, const char *word)
{
	size_t length = strcspn(word, "=");
	REEL_AUTO_FREE char *spelling = strndup(word, length);
	REEL_TRY_ALLOC(spelling);
	if (strcmp(spelling, "--help") == 0)
		print_help(parser);
	struct match match = find(parser, 0, spelling + 2);
	if (!match.option && strcmp(program_invocation_short_name, "perf") == 0)
		match = find_abbreviated(parser, spelling + 2);
	if (!match.option)
		return unknown_option(parser, "--", spelling + 2);
	return apply(parser, match, spelling, word[length] ? word + length + 1 : NULL);
}

/* Tools pass '-F 99' to a recorder as one word. In a reading command a blank can matter, as in -t' | '. */
static const char *attached_value(const struct parser *parser, const struct reel_option *option, const char *rest)
{
	if (*rest == '=' && value_is_optional(option))
		return rest + 1;
	return parser->command->runs_program ? rest + strspn(rest, " ") : rest;
}

static struct reel_error *parse_letters(struct parser *parser, const char *word)
{
	if (word[2] && find(parser, 0, word + 1).option)
		return unknown_option(parser, "-", word + 1); // A long option with one dash is not a run of letters.
	for (const char *at = word + 1; *at; at++) {
		const char spelling[] = { '-', *at, '\0' };
		struct match match = find(parser, *at, NULL);
		if (!match.option && *at == 'h')
			print_help(parser);
		if (!match.option)
			return unknown_option(parser, "-", spelling + 1);
		if (match.option->value)
			return apply(parser, match, spelling,
				     at[1] ? attached_value(parser, match.option, at + 1) : NULL);
		REEL_TRY(apply(parser, match, spelling, NULL));
	}
	return NULL;
}

struct reel_error *reel_options_parse(const struct reel_command *command, const struct reel_option_group *groups,
				      size_t group_count, int argc, char **argv, struct reel_words_list *plain)
{
	struct parser parser = { command, groups, group_count, argv + 1 };
	for (bool options_ended = false; parser.words < argv + argc;) {
		const char *word = *parser.words++;
		if (options_ended || word[0] != '-' || !word[1]) {
			if (!plain)
				return reel_error_new(REEL_ERR_USAGE,
						      "unexpected argument '%s'; see 'perfreel %s --help'", word,
						      command->name);
			REEL_TRY(reel_option_list(plain, word));
			options_ended |= command->runs_program;
		} else if (strcmp(word, "--") == 0) {
			options_ended = true;
		} else {
			REEL_TRY(word[1] == '-' ? parse_long(&parser, word) : parse_letters(&parser, word));
		}
	}
	return NULL;
}

struct reel_error *reel_option_flag(void *field, const char *value)
{
	(void)value;
	*(bool *)field = true;
	return NULL;
}

struct reel_error *reel_option_unflag(void *field, const char *value)
{
	(void)value;
	*(bool *)field = false;
	return NULL;
}

struct reel_error *reel_option_string(void *field, const char *value)
{
	*(const char **)field = value;
	return NULL;
}

/* The list is kept NULL-terminated, so that it can serve as a program's arguments. */
struct reel_error *reel_option_list(void *field, const char *value)
{
	struct reel_words_list *list = field;
	REEL_TRY_ALLOC(reel_vec_reserve(list, list->count + 2));
	list->items[list->count++] = value;
	list->items[list->count] = NULL;
	return NULL;
}

struct reel_error *reel_option_unsigned(void *field, const char *value)
{
	uint64_t number;
	REEL_TRY(reel_parse_number(value, UINT_MAX, &number));
	*(unsigned *)field = number;
	return NULL;
}

struct reel_error *reel_option_u64(void *field, const char *value)
{
	return reel_parse_number(value, UINT64_MAX, field);
}

struct reel_error *reel_option_duration(void *field, const char *value)
{
	return reel_parse_duration(value, 0, field);
}

struct reel_error *reel_option_size(void *field, const char *value)
{
	return reel_retention_parse_size(value, field);
}

struct reel_error *reel_option_ignore(void *field, const char *value)
{
	(void)field, (void)value;
	return NULL;
}

struct reel_error *reel_option_refuse(void *field, const char *value)
{
	(void)field, (void)value;
	return reel_error_new(REEL_ERR_USAGE, "perfreel does not have this option of perf's");
}
