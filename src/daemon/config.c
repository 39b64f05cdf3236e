#include "daemon/config.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/suggest.h"
#include "base/units.h"
#include "control/control_socket.h"
#include "daemon/ini.h"
#include "os/io.h"
#include "os/path.h"
#include "recorder/files/retention.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAX_FILE_SIZE REEL_MIB(1)
#define DEFAULT_STOP_TIMEOUT REEL_SECONDS(30)

enum { MAX_NAME = 64, MAX_KEY = 32, MAX_PROBLEMS = 50 };

enum section_kind {
	SECTION_NONE,
	SECTION_DAEMON,
	SECTION_RECORDER,
	SECTION_FOREIGN, // perf keeps its other settings in the same file.
	SECTION_BROKEN,	 // Reported already.
};

/** A recorder whose section has not ended yet. */
struct draft {
	struct reel_recorder_config config; // Its arguments are those that come from keys other than `run`.
	REEL_VEC(unsigned) lines;	    // Of each of those.
	struct reel_arguments run;
	unsigned line, run_line, problems_before;
};

struct parser {
	const struct reel_config_source *source;
	struct reel_config *config;
	enum section_kind section;
	unsigned line;
	struct draft draft;
	uint64_t seen_keys, seen_daemon_keys; // By index in the table.
	unsigned problems;
	struct reel_error *first_problem; // Owned.
};

void reel_recorder_config_release(struct reel_recorder_config *recorder)
{
	free(recorder->name);
	reel_arguments_release(&recorder->arguments);
	free(recorder->plan.output);
	free(recorder->plan.spool);
	free(recorder->plan.on_snapshot);
	reel_error_free(recorder->plan.missing);
	*recorder = (struct reel_recorder_config){ 0 };
}

struct reel_error *reel_recorder_config_verify(const struct reel_recorder_config *recorder, const char *path)
{
	const struct reel_error *missing = recorder->plan.missing;
	return missing ? reel_error_new(REEL_ERR_CORRUPT, "%s:%u: %s", path, recorder->line, missing->message) : NULL;
}

void reel_config_release(struct reel_config *config)
{
	free(config->base);
	config->base = NULL;
	REEL_EACH(recorder, &config->recorders)
		reel_recorder_config_release(recorder);
	reel_vec_release(&config->recorders);
}

/** Consumes `problem`, which may be NULL. */
static void report(struct parser *parser, unsigned line, struct reel_error *problem)
{
	if (!problem)
		return;
	problem = reel_error_context(problem, "%s:%u", parser->source->path, line);
	if (!parser->problems++)
		parser->first_problem = REEL_TAKE(problem);
	else if (parser->problems <= MAX_PROBLEMS && parser->source->inspect)
		reel_note(parser->source->observer, "%s", problem->message);
	reel_error_free(problem);
}

/* Settings */

static struct reel_error *set_base(struct parser *parser, const char *value)
{
	if (*value == '~' || *value == '$')
		return reel_error_new(REEL_ERR_USAGE, "'%c' is not expanded; write the whole path", *value);
	// A relative one counts from the file, so that every command finds the same daemon from any folder.
	const char *path = parser->source->path, *slash = *value == '/' ? NULL : strrchr(path, '/');
	REEL_LOCAL(reel_buffer) joined = { 0 };
	reel_buffer_printf(&joined, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, value);
	while (joined.size > 1 && joined.data[joined.size - 1] == '/')
		joined.size--;
	parser->config->base = reel_path_absolute(reel_buffer_string(&joined));
	REEL_TRY_ALLOC(parser->config->base && !joined.failed);
	return NULL;
}

static struct reel_error *set_disk_budget(struct parser *parser, const char *value)
{
	return reel_retention_parse_size(value, &parser->config->disk_budget);
}

static struct reel_error *set_group(struct parser *parser, const char *value)
{
	return reel_socket_parse_group(value, &parser->config->group);
}

static struct reel_error *set_stop_timeout(struct parser *parser, const char *value)
{
	return reel_parse_duration(value, 0, &parser->config->stop_timeout);
}

static struct reel_error *set_run(struct parser *parser, const char *value)
{
	parser->draft.run_line = parser->line;
	return reel_value_split(value, &parser->draft.run);
}

static struct reel_error *set_restart(struct parser *parser, const char *value)
{
	static const char *const names[] = { "always", "on-failure", "never" };
	for (size_t i = 0; i < REEL_COUNT(names); i++) {
		if (!strcasecmp(value, names[i])) {
			parser->draft.config.restart = (enum reel_restart)i;
			return NULL;
		}
	}
	return reel_error_new(REEL_ERR_USAGE, "expected always, on-failure or never, not '%s'", value);
}

static struct reel_error *set_explain(struct parser *parser, const char *value)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };
	size_t at = 0;
	while (at < REEL_COUNT(words) && strcasecmp(value, words[at]) != 0)
		at++;
	if (at == REEL_COUNT(words))
		return reel_error_new(REEL_ERR_USAGE, "expected yes or no, not '%s'", value);
	if (at % 2 == 0)
		return NULL;
	REEL_TRY_ALLOC(reel_vec_push(&parser->draft.lines, parser->line));
	return reel_arguments_add(&parser->draft.config.arguments, strdup("--explain"));
}

static const struct key {
	const char *name;
	struct reel_error *(*set)(struct parser *, const char *value); // NULL: it is the option of `record`.
	enum section_kind section;
	bool repeats, is_command;
} keys[] = {
	{ "base", set_base, SECTION_DAEMON, false, false },
	{ "disk-budget", set_disk_budget, SECTION_DAEMON, false, false },
	{ "group", set_group, SECTION_DAEMON, false, false },
	{ "stop-timeout", set_stop_timeout, SECTION_DAEMON, false, false },
	{ "run", set_run, SECTION_RECORDER, false, false },
	{ "restart", set_restart, SECTION_RECORDER, false, false },
	{ "explain", set_explain, SECTION_RECORDER, false, false },
	{ "wait", NULL, SECTION_RECORDER, true, false },
	{ "event", NULL, SECTION_RECORDER, true, false },
	{ "span", NULL, SECTION_RECORDER, true, false },
	{ "trigger", NULL, SECTION_RECORDER, true, false },
	{ "window", NULL, SECTION_RECORDER, false, false },
	{ "budget", NULL, SECTION_RECORDER, false, false },
	{ "spool", NULL, SECTION_RECORDER, false, false },
	{ "after", NULL, SECTION_RECORDER, false, false },
	{ "cooldown", NULL, SECTION_RECORDER, false, false },
	{ "max-wait", NULL, SECTION_RECORDER, false, false },
	{ "max-per-hour", NULL, SECTION_RECORDER, false, false },
	{ "on-snapshot", NULL, SECTION_RECORDER, false, true },
	{ "switch-output", NULL, SECTION_RECORDER, false, false },
	{ "switch-max-files", NULL, SECTION_RECORDER, false, false },
	{ "keep-if", NULL, SECTION_RECORDER, false, true },
};

/** Keys are the same in any case, and with '_' for '-'. */
static const struct key *find_key(const char *typed)
{
	char name[MAX_KEY];
	snprintf(name, sizeof name, "%s", typed);
	for (char *at = name; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	for (size_t i = 0; i < REEL_COUNT(keys); i++)
		if (!strcmp(keys[i].name, name))
			return &keys[i];
	return NULL;
}

static struct reel_error *unknown_key(const struct parser *parser, const char *typed)
{
	struct reel_suggestion suggestion = { .word = typed };
	for (size_t i = 0; i < REEL_COUNT(keys); i++)
		if (keys[i].section == parser->section)
			reel_suggestion_offer(&suggestion, keys[i].name);
	struct reel_error *error = reel_error_new(REEL_ERR_USAGE, "there is no setting '%s' in this section", typed);
	if (suggestion.best)
		return reel_error_remedy(error, "did you mean '%s'?", suggestion.best);
	return reel_error_remedy(error, "%s",
				 parser->section == SECTION_DAEMON ?
					 "it has base, disk-budget, group and stop-timeout" :
					 "any option of 'record' can go in 'run'");
}

static struct reel_error *apply(struct parser *parser, const struct key *key, const char *value)
{
	uint64_t *seen = key->section == SECTION_DAEMON ? &parser->seen_daemon_keys : &parser->seen_keys;
	if (*seen >> (key - keys) & 1 && !key->repeats)
		return reel_error_new(REEL_ERR_USAGE, "it is set twice");
	*seen |= UINT64_C(1) << (key - keys);

	REEL_AUTO_FREE char *plain = NULL;
	char comment;
	REEL_TRY(reel_value_plain(value, &plain, &comment));
	if (comment == ';' && key->is_command)
		return reel_error_new(REEL_ERR_USAGE, "' ;' could start a comment or another command; "
						      "put the whole value in quotes, or start the comment with '#'");
	if (comment == ';' && key->set == set_run && parser->source->inspect)
		reel_note(parser->source->observer,
			  "%s:%u: what follows ' ;' is a comment; quote it if it is an argument", parser->source->path,
			  parser->line);
	if (!*plain && key->set != set_run)
		return reel_error_new(REEL_ERR_USAGE, "it has no value");
	if (key->set)
		return key->set(parser, plain);
	char *word;
	REEL_TRY_ALLOC(reel_vec_push(&parser->draft.lines, parser->line));
	REEL_TRY_ALLOC(asprintf(&word, "--%s=%s", key->name, plain) >= 0);
	return reel_arguments_add(&parser->draft.config.arguments, word);
}

static struct reel_error *take_setting(struct parser *parser, const struct reel_ini_line *line)
{
	const struct key *key = line->problem ? NULL : find_key(line->key);
	if (parser->section == SECTION_BROKEN)
		return NULL;
	if (parser->section == SECTION_FOREIGN) {
		if (!key || (key->set != set_run && key->set != set_base && strcmp(key->name, "trigger") != 0))
			return NULL;
		parser->section = SECTION_BROKEN;
		return reel_error_new(REEL_ERR_USAGE, "'%s' is in [%s], which is neither [daemon] nor [session-NAME]",
				      key->name, line->section);
	}
	if (line->problem)
		return reel_error_new(REEL_ERR_USAGE, "%s", line->problem);
	if (parser->section == SECTION_NONE)
		return reel_error_new(REEL_ERR_USAGE, "'%s' comes before any [section]", line->key);
	if (!key || key->section != parser->section)
		return unknown_key(parser, line->key);
	struct reel_error *error = apply(parser, key, line->value);
	return error ? reel_error_context(error, "%s", key->name) : NULL;
}

/* Sections */

/** The line of the key that alone gives the same complaint as the whole recorder, or else that of `run`. */
static unsigned line_to_blame(const struct parser *parser, const struct reel_error *complaint)
{
	const struct draft *draft = &parser->draft;
	for (size_t i = 0; i < draft->lines.count; i++) {
		struct reel_arguments one = { .words = { .items = &draft->config.arguments.words.items[i],
							 .count = 1 } };
		REEL_LOCAL(reel_recorder_config) trial = { 0 };
		REEL_AUTO(reel_error) error = parser->source->inspect(&one, &trial.plan);
		if (error && !strcmp(error->message, complaint->message))
			return draft->lines.items[i];
	}
	return draft->config.line;
}

static struct reel_error *complete_recorder(struct parser *parser, unsigned *line)
{
	struct draft *draft = &parser->draft;
	if (!draft->run_line && !draft->lines.count)
		return reel_error_new(REEL_ERR_USAGE, "the recorder '%s' needs 'run = ARGUMENTS'", draft->config.name);
	draft->config.line = draft->run_line ? draft->run_line : draft->line;
	// `run` goes last, as it may end in a command.
	REEL_EACH(word, &draft->run.words)
		REEL_TRY(reel_arguments_add(&draft->config.arguments, REEL_TAKE(*word)));
	struct reel_error *error = parser->source->inspect(&draft->config.arguments, &draft->config.plan);
	if (error) {
		*line = line_to_blame(parser, error);
		return error;
	}
	REEL_TRY_ALLOC(reel_vec_push(&parser->config->recorders, draft->config));
	draft->config = (struct reel_recorder_config){ 0 };
	return NULL;
}

static void end_section(struct parser *parser)
{
	struct draft *draft = &parser->draft;
	if (parser->section == SECTION_RECORDER && parser->problems == draft->problems_before &&
	    parser->source->inspect) {
		unsigned line = draft->line;
		struct reel_error *error = complete_recorder(parser, &line);
		report(parser, line, error);
	}
	reel_recorder_config_release(&draft->config);
	reel_arguments_release(&draft->run);
	reel_vec_release(&draft->lines);
	*draft = (struct draft){ .line = parser->line, .problems_before = parser->problems };
	parser->seen_keys = 0;
	parser->section = SECTION_BROKEN;
}

static struct reel_error *begin_recorder(struct parser *parser, const char *name)
{
	if (!*name || strlen(name) > MAX_NAME || name[strspn(name, NAME_CHARACTERS)])
		return reel_error_new(REEL_ERR_USAGE, "a recorder's name has 1 to %d letters, digits, '.', '_' or '-'",
				      MAX_NAME);
	REEL_EACH(other, &parser->config->recorders)
		if (!strcmp(other->name, name))
			return reel_error_new(REEL_ERR_USAGE, "there are two recorders named '%s'", name);
	if (parser->config->recorders.count == REEL_MAX_RECORDERS)
		return reel_error_new(REEL_ERR_USAGE, "there are more than %d recorders", REEL_MAX_RECORDERS);
	REEL_TRY_ALLOC(parser->draft.config.name = strdup(name));
	parser->section = SECTION_RECORDER;
	return NULL;
}

static struct reel_error *begin_section(struct parser *parser, const struct reel_ini_line *line)
{
	static const char prefix[] = "session-";
	end_section(parser);
	if (line->problem)
		return reel_error_new(REEL_ERR_USAGE, "%s", line->problem);
	if (!strncasecmp(line->section, prefix, strlen(prefix)))
		return begin_recorder(parser, line->section + strlen(prefix));
	parser->section = strcasecmp(line->section, "daemon") ? SECTION_FOREIGN : SECTION_DAEMON;
	return NULL;
}

static void take_line(void *context, const struct reel_ini_line *line)
{
	struct parser *parser = context;
	parser->line = line->number;
	report(parser, line->number, line->key ? take_setting(parser, line) : begin_section(parser, line));
}

struct reel_error *reel_config_parse(const struct reel_config_source *source, struct reel_bytes content,
				     struct reel_config *config)
{
	*config = (struct reel_config){ .group = REEL_NO_GROUP, .stop_timeout = DEFAULT_STOP_TIMEOUT };
	struct parser parser = { .source = source, .config = config };
	struct reel_error *error = reel_ini_read(content, take_line, &parser);
	end_section(&parser);
	REEL_AUTO(reel_error) problem = parser.first_problem;
	if (error)
		return reel_error_context(error, "%s", source->path);
	if (source->base) {
		free(config->base);
		REEL_TRY_ALLOC(config->base = reel_path_absolute(source->base));
	}
	// Whatever its cause, a bad file is a failure and not a wrong use of the command.
	if (problem && parser.problems > 1 && source->inspect)
		return reel_error_new(REEL_ERR_CORRUPT, "%s (the first of %u problems)", problem->message,
				      parser.problems);
	if (problem && (source->inspect || !config->base))
		return reel_error_new(REEL_ERR_CORRUPT, "%s", problem->message);
	if (!config->base)
		return reel_error_new(REEL_ERR_CORRUPT,
				      "%s names no folder; add 'base = FOLDER' to [daemon], or give --base",
				      source->path);
	return NULL;
}

struct reel_error *reel_config_read(const char *path, struct reel_buffer *content)
{
	REEL_AUTO_CLOSE int fd = -1;
	REEL_TRY(reel_path_open_input(AT_FDCWD, path, &fd));
	struct stat status;
	if (fstat(fd, &status))
		return reel_error_system(errno, "cannot read %s", path);
	if (status.st_mode & S_IWOTH)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "anyone can write to %s, which names commands to run; "
				      "use chmod o-w",
				      path);
	struct reel_error *error = reel_io_slurp(AT_FDCWD, reel_path_of_fd(fd).text, MAX_FILE_SIZE, content);
	return error ? reel_error_context(error, "cannot read %s", path) : NULL;
}
