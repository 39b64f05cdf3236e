/* perfreel list */
#include <unistd.h>

#include "base/escape.h"
#include "base/json.h"
#include "capture/catalog.h"
#include "cli/console.h"
#include "cli/options.h"
#include "os/io.h"

#define NAME_WIDTH 48

extern const struct reel_command reel_command_list;

struct listing {
	bool as_json, names_only, with_fields, with_unsupported;
	struct reel_json json;
	size_t count;
};

static const struct reel_option options[] = {
	{ 'v', "fields", NULL, reel_option_flag, offsetof(struct listing, with_fields),
	  "show the fields of each tracepoint, and the parameters of each function" },
	{ 'a', "all", NULL, reel_option_flag, offsetof(struct listing, with_unsupported),
	  "include the generic events that this processor lacks" },
	{ 0, "raw-dump", NULL, reel_option_flag, offsetof(struct listing, names_only), "print only the names" },
	{ 0, "json", NULL, reel_option_flag, offsetof(struct listing, as_json), "print one JSON object" },
	{ 0 },
};

static void print_json(struct reel_json *json, const struct reel_catalog_entry *entry)
{
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "name", entry->name);
	reel_json_string(json, "kind", entry->kind);
	reel_json_string(json, "alias", entry->alias);
	reel_json_string(json, "detail", entry->detail);
	reel_json_close(json, '}');
}

static void print_entry(void *context, const struct reel_catalog_entry *entry)
{
	struct listing *listing = context;
	struct reel_buffer *out = listing->json.out;
	listing->count++;
	if (listing->as_json) {
		print_json(&listing->json, entry);
		return;
	}
	size_t start = out->size;
	reel_escape_name(out, entry->name);
	if (!listing->names_only) {
		reel_buffer_fill(out, ' ', reel_sub_saturating(NAME_WIDTH, out->size - start));
		reel_buffer_printf(out, " %s%s%s", entry->kind, entry->alias ? ", also " : "",
				   entry->alias ? entry->alias : "");
		if (entry->detail && *entry->detail) {
			reel_buffer_text(out, ": ");
			reel_escape_name(out, entry->detail);
		}
	}
	reel_buffer_char(out, '\n');
}

static struct reel_error *list(struct listing *listing, const struct reel_words_list *words)
{
	REEL_LOCAL(reel_buffer) out = { 0 };
	listing->json.out = &out;
	if (listing->as_json) {
		reel_json_open(&listing->json, NULL, '{');
		reel_json_open(&listing->json, "events", '[');
	}
	const struct reel_catalog_query query = {
		.words = words->items,
		.word_count = words->count,
		.with_unsupported = listing->with_unsupported,
		.with_fields = listing->with_fields,
		.observer = reel_console(),
		.visit = print_entry,
		.context = listing,
	};
	REEL_TRY(reel_catalog_list(&query));
	if (listing->as_json) {
		reel_json_close(&listing->json, ']');
		reel_json_close(&listing->json, '}');
		reel_buffer_char(&out, '\n');
	}
	if (!listing->count)
		reel_note(reel_console(), "no event of this machine matches");
	return reel_io_flush(STDOUT_FILENO, "standard output", &out);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	*status = 0;
	struct listing listing = { 0 };
	struct reel_words_list words = { 0 };
	const struct reel_option_group group = { "Options", options, &listing };
	struct reel_error *error = reel_options_parse(&reel_command_list, &group, 1, argc, argv, &words);
	if (!error)
		error = list(&listing, &words);
	reel_vec_release(&words);
	return error;
}

const struct reel_command reel_command_list = {
	.name = "list",
	.summary = "name the events that this machine has",
	.usage = "[OPTIONS] [KIND | WORD | PATTERN | PROBE]...",
	.details =
		"A KIND is hardware, software, cache, pmu or tracepoint. A WORD is part of a name, and a PATTERN is\n"
		"as in the shell. uprobe:PATH, usdt:PATH and kprobe: list what can be probed, and a pattern may follow.\n"
		"Each probe is shown with the arguments that its braces can ask for, as in uprobe:PATH:FUNCTION{id=arg1:u64}.",
	.examples = "perfreel list software\n"
		    "perfreel list --fields 'sched:*'\n"
		    "perfreel list 'uprobe:./server:handle*'\n"
		    "perfreel list usdt:python3",
	.run = run,
};
