#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/record_check.h"
#include "cli/record_report.h"
#include "cli/record_waits.h"
#include "cli/serving.h"
#include "control/control_socket.h"
#include "daemon/child.h"
#include "daemon/status_text.h"
#include "os/io.h"

#define QUICK_TIMEOUT REEL_SECONDS(15)

extern const struct reel_command reel_command_daemon;

struct daemon_command {
	const char *config, *base, *recorder, *separator;
	bool foreground, check, verbose;
	char *found_config; // Owned.
};

static void daemon_command_release(struct daemon_command *command)
{
	free(command->found_config);
}

static struct reel_error *set_separator(void *field, const char *value)
{
	return reel_option_string(field, value ? value : ",");
}

#define FIELD(name) offsetof(struct daemon_command, name)

static const struct reel_option options[] = {
	{ 'c', "config", "FILE", reel_option_string, FIELD(config),
	  "default: /etc/perfreel.conf, else /etc/perfconfig, else ~/.perfconfig" },
	{ 0, "base", "FOLDER", reel_option_string, FIELD(base), "where recordings go, in place of the file's base" },
	{ 0, "check", NULL, reel_option_flag, FIELD(check), "check the file, and print what it would run" },
	{ 'f', "foreground", NULL, reel_option_flag, FIELD(foreground),
	  "start: stay in the foreground, and log to stderr" },
	{ 0, "session", "NAME", reel_option_string, FIELD(recorder), "signal, ping, stop: only this recorder" },
	{ 'r', "recorder", "NAME", reel_option_string, FIELD(recorder), NULL },
	{ 'v', "verbose", NULL, reel_option_flag, FIELD(verbose), "list: add each recorder's status" },
	{ 'x', "field-separator", "[=SEP]", set_separator, FIELD(separator),
	  "list: print fields with SEP between them" },
	{ 0 },
};

/* The configuration */

extern const struct reel_command reel_command_record;

static struct reel_error *refuse_help(void *field, const char *value)
{
	(void)field, (void)value;
	return reel_error_new(REEL_ERR_USAGE, "asking for help records nothing");
}

static struct reel_error *check_for_daemon(const struct reel_record_options *record)
{
	if (record->is_dry_run)
		return reel_error_new(REEL_ERR_USAGE, "--dry-run records nothing");
	if (record->watching.socket || record->watching.no_socket || record->watching.group_name)
		return reel_error_new(REEL_ERR_USAGE,
				      "the daemon answers for its recorders; set 'group' in [daemon] instead");
	if (!*record->settings.output || !strcmp(record->settings.output, "-") ||
	    (record->settings.spool && !*record->settings.spool))
		return reel_error_new(REEL_ERR_USAGE, "the output must be a file, and the spool a folder");
	REEL_EACH(rule, &record->watching.rules)
		if (rule->kind == REEL_FACT_EXIT && !rule->subject && !record->command.count && !record->capture.pids)
			return reel_error_new(REEL_ERR_USAGE,
					      "trigger 'exit' has no command and no -p; write exit(PID) or exit(NAME)");
	return NULL;
}

static struct reel_error *parse_record(const struct reel_arguments *arguments, struct reel_record_options *record)
{
	REEL_LOCAL_VEC(char *) argv = { 0 };
	REEL_TRY_ALLOC(reel_vec_push(&argv, (char *)"record"));
	bool is_option = true;
	REEL_EACH(word, &arguments->words) {
		is_option &= strcmp(*word, "--") != 0;
		if (is_option && !strncmp(*word, "--help", strlen("--help")))
			return refuse_help(NULL, NULL); // The parser would print it and exit.
		REEL_TRY_ALLOC(reel_vec_push(&argv, *word));
	}
	REEL_TRY_ALLOC(reel_vec_push(&argv, NULL));
	static const struct reel_option help[] = { { 'h', NULL, NULL, refuse_help, 0, NULL }, { 0 } };
	return reel_record_options_parse(record, &reel_command_record, &(struct reel_option_group){ .options = help },
					 (int)argv.count - 1, argv.items);
}

/** A reel_prepare_fn for a window that was saved from a spool, whose recorder is no longer there to explain it. */
static struct reel_error *explain_saved(void *arguments, const char *path, struct reel_buffer *variables)
{
	REEL_LOCAL(reel_record_options) record = { 0 };
	REEL_TRY(parse_record(arguments, &record));
	struct reel_record_report report = { &record.settings, &record.wait_rules, PTHREAD_MUTEX_INITIALIZER, "" };
	return reel_record_report_write(&report, path, variables);
}

static struct reel_error *inspect(const struct reel_arguments *arguments, struct reel_recorder_plan *plan)
{
	REEL_LOCAL(reel_record_options) record = { 0 };
	REEL_TRY(parse_record(arguments, &record));
	REEL_LOCAL(reel_record_spans) spans = { 0 };
	REEL_TRY(reel_record_plan(&record, &spans));
	REEL_TRY(check_for_daemon(&record));
	REEL_AUTO(reel_error) mistake = reel_record_check(&record, &plan->missing);
	plan->missing = plan->missing ?: REEL_TAKE(mistake);
	plan->compression = record.settings.compression;
	plan->has_window = record.settings.window;
	REEL_TRY_ALLOC(plan->output = strdup(record.settings.output));
	plan->explain = record.explain ? explain_saved : NULL;
	plan->hook_timeout = record.settings.hook_timeout;
	if (record.watching.firing.on_snapshot)
		REEL_TRY_ALLOC(plan->on_snapshot = strdup(record.watching.firing.on_snapshot));
	if (record.settings.spool)
		REEL_TRY_ALLOC(plan->spool = strdup(record.settings.spool));
	return NULL;
}

static struct reel_error *find_config(struct daemon_command *command)
{
	const char *home = getenv("HOME");
	if (command->config)
		return NULL;
	if (home && asprintf(&command->found_config, "%s/.perfconfig", home) < 0) {
		command->found_config = NULL;
		return reel_error_nomem();
	}
	const char *const places[] = { "/etc/perfreel.conf", "/etc/perfconfig", command->found_config };
	for (size_t i = 0; i < REEL_COUNT(places) && !command->config; i++)
		if (places[i] && !access(places[i], R_OK))
			command->config = places[i];
	if (!command->config)
		return reel_error_new(REEL_ERR_SYSTEM,
				      "there is no /etc/perfreel.conf, /etc/perfconfig or ~/.perfconfig "
				      "that can be read; name a configuration with --config");
	return NULL;
}

static struct reel_config_source source_of(const struct daemon_command *command, reel_inspect_fn *inspector)
{
	return (struct reel_config_source){ command->config, command->base, inspector, reel_console() };
}

static struct reel_error *load(struct daemon_command *command, reel_inspect_fn *inspector, struct reel_config *config)
{
	REEL_TRY(find_config(command));
	struct reel_config_source source = source_of(command, inspector);
	REEL_LOCAL(reel_buffer) content = { 0 };
	REEL_TRY(reel_config_read(source.path, &content));
	return reel_config_parse(&source, reel_buffer_bytes(&content), config);
}

static void print_text(struct reel_buffer *out, const char *text)
{
	reel_escape_text(out, text ? text : "", text ? strlen(text) : 0);
}

static struct reel_error *check(struct daemon_command *command)
{
	REEL_LOCAL(reel_config) config = { 0 };
	REEL_TRY(load(command, inspect, &config));
	REEL_LOCAL(reel_buffer) out = { 0 };
	reel_buffer_text(&out, "base ");
	print_text(&out, config.base);
	reel_buffer_printf(&out, ", disk budget %s\n",
			   config.disk_budget ? reel_format_size(config.disk_budget).text : "none");
	REEL_EACH(recorder, &config.recorders) {
		REEL_TRY(reel_recorder_config_verify(recorder, command->config));
		REEL_LOCAL(reel_buffer) words = { 0 };
		reel_arguments_print(&recorder->arguments, &words);
		reel_buffer_printf(&out, "%s: perfreel record ", recorder->name);
		print_text(&out, reel_buffer_string(&words));
		reel_buffer_char(&out, '\n');
	}
	if (!config.recorders.count)
		reel_note(reel_console(), "%s has no [session-NAME], so nothing would be recorded", command->config);
	return reel_io_flush(STDOUT_FILENO, "standard output", &out);
}

/* Talking to the daemon */

static struct reel_error *ask(struct daemon_command *command, const char *word, uint64_t timeout,
			      struct reel_reply *reply)
{
	REEL_LOCAL(reel_config) config = { 0 };
	struct reel_error *unread = command->base ? NULL : load(command, NULL, &config);
	if (unread)
		return reel_error_remedy(unread, "a running daemon is also reached by --base, or by 'perfreel ctl'");
	REEL_LOCAL(reel_buffer) socket = { 0 };
	REEL_LOCAL(reel_buffer) request = { 0 };
	reel_buffer_printf(&socket, "%s/" REEL_DAEMON_SOCKET, command->base ? command->base : config.base);
	reel_message_begin(&request, word);
	reel_message_text(&request, "recorder", command->recorder);
	reel_message_end(&request);
	struct reel_error *error = reel_client_call(reel_buffer_string(&socket), &request, timeout, reply);
	if (error && (error->errnum == ENOENT || error->errnum == ECONNREFUSED))
		return reel_error_remedy(error, "'perfreel daemon start' starts the daemon");
	return error;
}

/** The fields and their order are perf daemon's. */
static void print_fields(struct reel_buffer *out, const struct reel_message *line, const char *base,
			 const char *separator)
{
	static const char *const daemon_files[] = { "", "/output", "/lock", NULL };
	static const char *const recorder_files[] = { "", "/output", "/control", "/ack", NULL };
	const char *name = reel_message_get(line, "recorder");
	reel_buffer_decimal(out, reel_message_get_number(line, "pid"), 0, ' ');
	reel_buffer_text(out, separator);
	print_text(out, name ? name : "daemon");
	if (name) {
		reel_buffer_text(out, separator);
		print_text(out, reel_message_get(line, "arguments"));
	}
	for (const char *const *file = name ? recorder_files : daemon_files; *file; file++) {
		reel_buffer_text(out, separator);
		print_text(out, base);
		reel_buffer_text(out, name ? "/" REEL_HOME_PREFIX : "");
		print_text(out, name);
		reel_buffer_text(out, *file);
	}
	reel_buffer_text(out, separator);
	reel_buffer_decimal(out, reel_message_get_number(line, "uptime_ns") / REEL_SECONDS(60), 0, ' ');
}

static void print_entry(struct reel_buffer *out, const struct reel_message *line, const char *base)
{
	const char *name = reel_message_get(line, "recorder"), *state = reel_message_get(line, "state");
	reel_buffer_char(out, '[');
	reel_buffer_decimal(out, reel_message_get_number(line, "pid"), 0, ' ');
	reel_buffer_char(out, ':');
	print_text(out, name ? name : "daemon");
	reel_buffer_text(out, name ? "] perfreel record " : "] base: ");
	print_text(out, name ? reel_message_get(line, "arguments") : base);
	if (state && strcmp(state, "recording") != 0) {
		reel_buffer_text(out, "  # ");
		print_text(out, state);
	}
}

static struct reel_error *list(struct daemon_command *command)
{
	REEL_LOCAL(reel_reply) reply = { 0 };
	REEL_LOCAL(reel_buffer) out = { 0 };
	REEL_TRY(ask(command, "status", QUICK_TIMEOUT, &reply));
	const char *base = reply.lines.count ? reel_message_get(reply.lines.items, "base") : NULL;
	REEL_EACH(line, &reply.lines) {
		if (!reel_message_is(line, "daemon") && !reel_message_is(line, "recorder"))
			continue;
		if (command->separator)
			print_fields(&out, line, base, command->separator);
		else
			print_entry(&out, line, base);
		reel_buffer_char(&out, '\n');
	}
	if (command->verbose && !command->separator) {
		reel_buffer_char(&out, '\n');
		reel_status_text_print(&reply, &out);
	}
	return reel_io_flush(STDOUT_FILENO, "standard output", &out);
}

/** Prints a line for each recorder: the file that it saved, "OK" or "FAIL". */
static struct reel_error *ask_each(struct daemon_command *command, const char *word, uint64_t timeout)
{
	REEL_LOCAL(reel_reply) reply = { 0 };
	REEL_LOCAL(reel_buffer) out = { 0 };
	REEL_AUTO(reel_error) outcome = ask(command, word, timeout, &reply);
	REEL_EACH(line, &reply.lines) {
		const char *detail = reel_message_get(line, reel_message_is(line, "file") ? "path" : "message");
		reel_buffer_text(&out, reel_message_is(line, "failure") ? "FAIL " : "OK   ");
		print_text(&out, reel_message_get(line, "recorder"));
		reel_buffer_text(&out, detail ? ": " : "");
		print_text(&out, detail);
		reel_buffer_char(&out, '\n');
	}
	REEL_TRY(reel_io_flush(STDOUT_FILENO, "standard output", &out));
	return REEL_TAKE(outcome);
}

static struct reel_error *start(struct daemon_command *command, int *status)
{
	if (command->recorder)
		return ask_each(command, "start", 0);
	REEL_TRY(find_config(command));
	struct reel_config_source source = source_of(command, inspect);
	if (command->foreground)
		return reel_serve_in_foreground(&source);
	bool is_daemon;
	REEL_TRY(reel_serve_in_background(&source, &is_daemon, status));
	if (is_daemon || *status)
		return NULL;
	// The daemon's log is not on this terminal, so tell of the recorders that did not come up.
	REEL_LOCAL(reel_reply) reply = { 0 };
	REEL_AUTO(reel_error) failure = ask(command, "ping", QUICK_TIMEOUT, &reply);
	REEL_EACH(line, &reply.lines) {
		const char *name = reel_message_get(line, "recorder"), *message = reel_message_get(line, "message");
		if (name && message)
			reel_note(reel_console(), "%s: %s", name, message);
	}
	return NULL;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	REEL_LOCAL(daemon_command) command = { 0 };
	struct reel_words_list words = { 0 };
	struct reel_error *error =
		reel_options_parse(&reel_command_daemon, &(struct reel_option_group){ "Options", options, &command }, 1,
				   argc, argv, &words);
	REEL_AUTO_FREE const char **plain = words.items;
	REEL_TRY(error);
	const char *word = words.count ? plain[0] : command.foreground ? "start" : "list";
	if (command.check && words.count == 1 && !command.config && strcmp(word, "start") != 0)
		command.config = word;
	if (words.count > 1)
		return reel_error_new(REEL_ERR_USAGE, "unexpected argument '%s'; see 'perfreel daemon --help'",
				      plain[1]);
	if (command.check)
		return check(&command);
	if (!strcmp(word, "start"))
		return start(&command, status);
	if (!strcmp(word, "list"))
		return list(&command);
	if (!strcmp(word, "ping"))
		return ask_each(&command, word, QUICK_TIMEOUT);
	if (!strcmp(word, "signal"))
		return ask_each(&command, "snapshot", 0);
	if (!strcmp(word, "stop") || !strcmp(word, "reload"))
		return ask_each(&command, word, 0);
	return reel_error_new(REEL_ERR_USAGE,
			      "daemon has no command '%s'; it has start, stop, reload, signal, ping and list", word);
}

const struct reel_command reel_command_daemon = {
	.name = "daemon",
	.summary = "run recorders from a configuration file",
	.usage = "[OPTIONS] [COMMAND]",
	.details = "Commands, as in perf daemon:\n"
		   "  start    start the daemon; returns once its recorders are up\n"
		   "  stop     let the recorders finish their files, and end\n"
		   "  reload   read the file now; the daemon also notices changes by itself\n"
		   "  signal   take a snapshot, or complete the current file, of each recorder\n"
		   "  ping     check that each recorder answers\n"
		   "  list     show the recorders (the default)\n\n"
		   "'perfreel ctl' finds the daemon by itself, and has more commands. A configuration:\n\n"
		   "  [daemon]\n"
		   "  base = /var/lib/perfreel          # NAME records into BASE/session-NAME/\n"
		   "  disk-budget = 2G                  # also: group = GROUP, stop-timeout = 30s\n\n"
		   "  [session-NAME]\n"
		   "  run = -a -g --window 30s --spool spool     # the arguments of 'perfreel record'\n"
		   "  trigger = pressure(cpu) > 50%     # optional; also span, cooldown, on-snapshot, restart, ...",
	.examples = "perfreel daemon --check --config /etc/perfreel.conf\n"
		    "perfreel daemon start --config /etc/perfreel.conf\n"
		    "perfreel daemon signal --session NAME\n"
		    "perfreel daemon stop\n",
	.run = run,
};
