#include "capture/probe_list.h"

#include <errno.h>
#include <fnmatch.h>
#include <xxhash.h>

#include "capture/probe_parse.h"
#include "elf/kallsyms.h"

#define FEW_PROBES 50

struct lister {
	enum reel_probe_kind kind;
	const char *pattern;	 // Borrowed; for the last part of a probe's name.
	struct reel_names names; // Those that match.
	struct reel_found_files file;
	struct reel_probed_program program;
	struct reel_table starts; // From the hash of a name to a function's address.
	struct reel_buffer btf;
};

static void lister_release(struct lister *lister)
{
	reel_names_release(&lister->names);
	reel_probed_program_release(&lister->program);
	reel_found_files_release(&lister->file);
	reel_table_release(&lister->starts);
	reel_buffer_release(&lister->btf);
}

static struct reel_error *offer(struct lister *lister, const char *name, uint64_t address)
{
	if (*lister->pattern && strcmp(lister->pattern, name) != 0 && fnmatch(lister->pattern, name, 0))
		return NULL;
	union reel_value *start = reel_table_put(&lister->starts, XXH3_64bits(name, strlen(name)));
	REEL_TRY_ALLOC(start && reel_names_add(&lister->names, "%s", name));
	start->number = start->number ? start->number : address;
	return NULL;
}

static struct reel_error *find_in_kernel(struct lister *lister)
{
	REEL_LOCAL(reel_kallsyms_reader) kallsyms = { 0 };
	REEL_TRY(reel_kallsyms_reader_open(&kallsyms));
	for (struct reel_kallsyms_line line; reel_kallsyms_reader_next(&kallsyms, &line);) {
		// The padding before a function has a name too.
		if (strchr("tTW", line.type) && strncmp(line.name, "__pfx_", strlen("__pfx_")) != 0 &&
		    !strstr(line.name, ".cold"))
			REEL_TRY(offer(lister, line.name, 0));
	}
	return NULL;
}

static struct reel_error *find_in_program(struct lister *lister, const char *typed)
{
	if (!*typed || lister->kind == REEL_UNWIND)
		return reel_error_new(REEL_ERR_USAGE, "write it as uprobe:PATH or usdt:PATH");
	REEL_AUTO_FREE char *path = reel_probe_path_resolve(typed);
	REEL_TRY(reel_probe_files_at_path(path, 0, &lister->file));
	if (!lister->file.list.count)
		return reel_error_system(errno, "cannot open %s", typed);
	REEL_TRY(reel_probed_program_open(&lister->program, lister->file.list.items));
	if (lister->kind == REEL_USDT) {
		REEL_LOCAL(reel_names) markers = { 0 };
		REEL_TRY(reel_probe_list_markers(&lister->program.code, &markers));
		REEL_EACH(marker, &markers.names)
			REEL_TRY(offer(lister, *marker, 0));
		return NULL;
	}
	REEL_LOCAL(reel_buffer) name = { 0 };
	REEL_EACH(symbol, &lister->program.code.symbols)
		if (!symbol->is_indirect && (!symbol->is_label || symbol->size) &&
		    reel_probe_function_name(symbol, &name))
			REEL_TRY(offer(lister, reel_buffer_string(&name), symbol->start));
	return NULL;
}

static struct reel_error *describe(struct lister *lister, const char *name, struct reel_buffer *offers)
{
	REEL_LOCAL(reel_probe_places) places = { 0 };
	REEL_LOCAL(reel_parameters) parameters = { 0 };
	const struct reel_code *code = lister->kind < REEL_KPROBE ? &lister->program.code : NULL;
	struct reel_probe_place place = { 0 };
	if (lister->kind == REEL_USDT) {
		reel_error_free(reel_probe_find_marker(code, name, &places));
		if (!places.list.count)
			return NULL;
		place = places.list.items[0];
	} else if (code) {
		uint64_t start = reel_table_find(&lister->starts, XXH3_64bits(name, strlen(name)))->number;
		REEL_TRY(reel_parameters_from_dwarf(code, lister->program.dwarf, start, &parameters));
	} else {
		REEL_TRY(reel_parameters_from_btf(reel_buffer_bytes(&lister->btf), name, &parameters));
	}
	reel_operands_describe(&(struct reel_operand_scope){ lister->kind, code, &place, &parameters }, offers);
	return reel_buffer_check(offers);
}

struct reel_error *reel_probes_list(const char *pattern, bool always_describes, reel_probe_visit_fn *visit,
				    const void *context)
{
	size_t length = reel_probe_place_length(pattern);
	REEL_LOCAL(lister) lister = { .kind = reel_probe_kind_of_text(pattern),
				      .pattern = pattern + length + (pattern[length] == ':') };
	bool in_kernel = lister.kind >= REEL_KPROBE;
	REEL_AUTO_FREE char *place = strndup(pattern, length);
	REEL_TRY_ALLOC(place);
	REEL_TRY(in_kernel ? find_in_kernel(&lister) : find_in_program(&lister, strchr(place, ':') + 1));
	reel_names_sort(&lister.names);
	// BTF is searched anew for each function.
	bool describes =
		lister.names.names.count <= FEW_PROBES || lister.kind == REEL_USDT || (always_describes && !in_kernel);
	if (describes && in_kernel)
		reel_kernel_btf(&lister.btf);
	else if (describes && lister.kind != REEL_USDT)
		REEL_TRY(reel_probed_program_add_dwarf(&lister.program, lister.file.list.items));
	REEL_LOCAL(reel_buffer) name = { 0 };
	REEL_LOCAL(reel_buffer) offers = { 0 };
	REEL_EACH(each, &lister.names.names) {
		name.size = offers.size = 0;
		reel_buffer_printf(&name, "%s%s%s", place, in_kernel ? "" : ":", *each);
		if (describes)
			REEL_TRY(describe(&lister, *each, &offers));
		visit(context, reel_buffer_string(&name), reel_buffer_string(&offers));
	}
	return reel_buffer_check(&name);
}
