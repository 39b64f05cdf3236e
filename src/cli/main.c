/* Picks the command, and turns its result into a message and an exit status. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/name_list.h"
#include "base/suggest.h"
#include "cli/console.h"
#include "cli/options.h"

enum { EXIT_USAGE = 2 };

#define REEL_COMMAND(name) extern const struct reel_command reel_command_##name;
#include "commands.inc"
#undef REEL_COMMAND

static const struct reel_command *const commands[] = {
#define REEL_COMMAND(name) &reel_command_##name,
#include "commands.inc" // NOLINT(readability-duplicate-include): the list is expanded twice.
	NULL
};

static void print_commands(FILE *out, bool for_perf_scripts)
{
	for (const struct reel_command *const *command = commands; *command; command++)
		if ((*command)->is_for_perf_scripts == for_perf_scripts)
			fprintf(out, "  %-*s%s\n", for_perf_scripts ? 14 : 10, (*command)->name, (*command)->summary);
}

static void print_usage(FILE *out)
{
	fputs("perfreel: a flight recorder for Linux perf events, and a fast reader of perf.data\n\n"
	      "Usage: perfreel COMMAND [OPTIONS]\n\nCommands:\n",
	      out);
	print_commands(out, false);
	fputs("\nCommands for scripts that were written for perf:\n", out);
	print_commands(out, true);
	fputs("\nExamples:\n"
	      "  perfreel record -g --window 30s -- ./server    # kill -USR2 saves the last 30 s\n"
	      "  perfreel report -i perf.data\n\n"
	      "'perfreel COMMAND --help' describes a command, and 'perfreel --version' names the release.\n",
	      out);
}

static bool is_perfs_alone(const char *name)
{
	static const char *const names[] = { "annotate", "bench", "buildid-cache", "c2c",	"check",
					     "config",	 "data",  "ftrace",	   "iostat",	"kallsyms",
					     "kmem",	 "kvm",	  "kwork",	   "lock",	"mem",
					     "probe",	 "stat",  "test",	   "timechart", "top" };
	return reel_is_one_of(name, names);
}

static struct reel_error *run_command(int argc, char **argv, int *status)
{
	struct reel_suggestion suggestion = { .word = argv[0] };
	for (const struct reel_command *const *command = commands; *command; command++) {
		if (strcmp((*command)->name, argv[0]) == 0)
			return (*command)->run(argc, argv, status);
		reel_suggestion_offer(&suggestion, (*command)->name);
	}
	if (is_perfs_alone(argv[0]))
		return reel_error_new(REEL_ERR_USAGE,
				      "'%s' is not a command of perfreel's; run 'perf %s' with perf itself", argv[0],
				      argv[0]);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "unknown command '%s'; did you mean '%s'?", argv[0],
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "unknown command '%s'; 'perfreel --help' lists the commands", argv[0]);
}

/* Takes one of the options that perf has before a command's name, and gives how many words that was. */
static int take_perf_option(char **words)
{
	static const char *const pager_flags[] = { "--no-pager", "--paginate", "-p" }; // There is no pager here.
	for (size_t i = 0; words[0] && i < REEL_COUNT(pager_flags); i++)
		if (!strcmp(words[0], pager_flags[i]))
			return 1;
	if (!words[0] || !words[1])
		return 0;
	if (!strcmp(words[0], "--buildid-dir"))
		return setenv("PERF_BUILDID_DIR", words[1], true) == 0 ? 2 : 0;
	return !strcmp(words[0], "--debug") ? 2 : 0;
}

/* Scripts parse perf's version to choose its flags, so under that name we give the one whose flags and text we have. */
static void print_version(void)
{
	bool is_perf = !strcmp(program_invocation_short_name, "perf");
	puts(is_perf ? "perf version 6.1.0-perfreel-" REEL_VERSION : "perfreel " REEL_VERSION);
}

static struct reel_error *dispatch(int argc, char **argv, int *status)
{
	for (int taken; (taken = take_perf_option(argv + 1));)
		argc -= taken, argv += taken;
	bool wants_help =
		argc > 1 && (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
	if (argc < 2) {
		print_usage(stderr);
		*status = EXIT_USAGE;
	} else if (wants_help && argc == 2) {
		print_usage(stdout);
	} else if (wants_help) {
		return run_command(2, (char *[]){ argv[2], "--help", NULL }, status);
	} else if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-v") || !strcmp(argv[1], "version")) {
		print_version();
	} else {
		return run_command(argc - 1, argv + 1, status);
	}
	return NULL;
}

/* If a standard descriptor were closed, a recording would take its number, and messages would be written into it. */
static void occupy_standard_descriptors(void)
{
	int fd;
	while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO)
		continue;
	if (fd >= 0)
		close(fd);
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

int main(int argc, char **argv)
{
	occupy_standard_descriptors();
	// SIGPIPE and SIGXFSZ become write errors, so outputs are cleaned up. Unlike SIG_IGN, a handler ends at exec.
	const struct sigaction as_error = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
	sigaction(SIGPIPE, &as_error, NULL);
	sigaction(SIGXFSZ, &as_error, NULL);

	int status = EXIT_SUCCESS;
	REEL_AUTO(reel_error) error = dispatch(argc, argv, &status);
	if (!error && (fflush(stdout) != 0 || ferror(stdout)))
		error = reel_error_system(errno, "cannot write standard output");
	reel_console_clear();
	if (reel_console_interruption())
		raise(reel_console_interruption());
	if (!error)
		return status;
	if (error->errnum == EPIPE) { // The reader has seen enough, as `head` does: end as any filter would.
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
	}
	reel_note(reel_console(), "%s", error->message);
	return error->code == REEL_ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
