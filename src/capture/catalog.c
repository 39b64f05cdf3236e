#include "capture/catalog.h"

#include <errno.h>
#include <fnmatch.h>

#include "capture/abilities.h"
#include "capture/builtin.h"
#include "capture/pmu.h"
#include "capture/probe_list.h"
#include "capture/probe_parse.h"
#include "capture/tracepoints.h"

enum kind { HARDWARE, SOFTWARE, CACHE, PMU, TRACEPOINT, KIND_COUNT };

static const struct {
	const char *name, *brief;
} kinds[KIND_COUNT] = { { "hardware", "hw" },
			{ "software", "sw" },
			{ "cache", "hwcache" },
			{ "pmu", "pmu" },
			{ "tracepoint", "tracepoints" } };

static enum kind kind_named(const char *word)
{
	enum kind kind = 0;
	while (kind < KIND_COUNT && strcmp(word, kinds[kind].name) != 0 && strcmp(word, kinds[kind].brief) != 0)
		kind++;
	return kind;
}

static bool matches(const char *word, const char *name)
{
	return name && (strpbrk(word, "*?[") ? !fnmatch(word, name, FNM_CASEFOLD) : strcasestr(name, word) != NULL);
}

/** With a NULL name: whether any event of the kind may be wanted. */
static bool is_wanted(const struct reel_catalog_query *query, enum kind kind, const char *name, const char *alias)
{
	for (size_t i = 0; i < query->word_count; i++) {
		const char *word = query->words[i];
		if (reel_probe_place_length(word))
			continue;
		if (kind_named(word) != KIND_COUNT ? kind_named(word) == kind :
						     !name || matches(word, name) || matches(word, alias))
			return true;
	}
	return !query->word_count;
}

static bool is_supported(const struct reel_machine *machine, const struct reel_builtin *builtin)
{
	struct reel_attr attr = { .type = builtin->type, .config = builtin->config };
	reel_attr_set(&attr, REEL_ATTR_DISABLED, true);
	reel_attr_set(&attr, REEL_ATTR_EXCLUDE_KERNEL, true);
	int errnum = reel_machine_try(machine, &attr, false);
	if (errnum == EINVAL || errnum == EOPNOTSUPP) {
		// Some processors insist on one of these, and others cannot tell the modes apart.
		reel_attr_set(&attr, REEL_ATTR_EXCLUDE_GUEST, true);
		errnum = reel_machine_try(machine, &attr, false);
	}
	// What we may not open may well exist.
	return !errnum || errnum == EACCES || errnum == EPERM;
}

static void list_builtin(const struct reel_catalog_query *query, const struct reel_machine *machine)
{
	struct reel_builtin builtin;
	for (size_t position = 0; reel_builtin_next(&position, &builtin);) {
		enum kind kind = builtin.type == PERF_TYPE_HARDWARE ? HARDWARE :
				 builtin.type == PERF_TYPE_SOFTWARE ? SOFTWARE :
								      CACHE;
		if (is_wanted(query, kind, builtin.name.text, builtin.alias) &&
		    (query->with_unsupported || is_supported(machine, &builtin)))
			query->visit(query->context, &(struct reel_catalog_entry){ builtin.name.text, kinds[kind].name,
										   builtin.alias, NULL });
	}
}

static struct reel_error *list_pmus(const struct reel_catalog_query *query, const struct reel_machine *machine)
{
	REEL_LOCAL(reel_names) pmus = { 0 };
	REEL_LOCAL(reel_names) aliases = { 0 };
	REEL_LOCAL(reel_buffer) name = { 0 };
	REEL_LOCAL(reel_buffer) terms = { 0 };
	REEL_TRY_ALLOC(reel_pseudo_list(&pmus, machine->sysfs, REEL_PMU_FOLDER));
	REEL_EACH(pmu, &pmus.names) {
		REEL_TRY_ALLOC(reel_pmu_list_aliases(machine, *pmu, &aliases));
		REEL_EACH(alias, &aliases.names) {
			name.size = 0;
			reel_buffer_printf(&name, "%s/%s/", *pmu, *alias);
			const struct reel_catalog_entry entry = { reel_buffer_string(&name), kinds[PMU].name, NULL,
								  reel_pmu_alias(machine, *pmu, *alias, &terms) };
			if (is_wanted(query, PMU, entry.name, *alias))
				query->visit(query->context, &entry);
		}
	}
	return reel_buffer_check(&name);
}

static struct reel_error *list_tracepoints(const struct reel_catalog_query *query, struct reel_machine *machine)
{
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_LOCAL(reel_buffer) format = { 0 };
	REEL_LOCAL(reel_buffer) fields = { 0 };
	REEL_TRY(reel_tracepoints_match(machine, "*", "*", &names));
	REEL_EACH(name, &names.names) {
		const char *own = strchr(*name, ':') + 1;
		if (!is_wanted(query, TRACEPOINT, *name, own))
			continue;
		const char *text = query->with_fields ?
					   reel_pseudo_text(&format, machine->tracefs, "events/%.*s/%s/format",
							    (int)(own - *name - 1), *name, own) :
					   NULL;
		fields.size = 0;
		if (text)
			reel_tracepoint_print_fields(text, &fields);
		query->visit(query->context, &(struct reel_catalog_entry){ *name, kinds[TRACEPOINT].name, NULL,
									   text ? reel_buffer_string(&fields) : NULL });
	}
	return reel_buffer_check(&fields);
}

static void visit_probe(const void *context, const char *name, const char *offers)
{
	const struct reel_catalog_query *query = context;
	query->visit(query->context,
		     &(struct reel_catalog_entry){ .name = name, .kind = "probe", .detail = *offers ? offers : NULL });
}

struct reel_error *reel_catalog_list(const struct reel_catalog_query *query)
{
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_TRY(reel_machine_new(&query->kernel, &machine));
	list_builtin(query, machine);
	REEL_TRY(list_pmus(query, machine));
	REEL_AUTO(reel_error) hidden =
		is_wanted(query, TRACEPOINT, NULL, NULL) ? list_tracepoints(query, machine) : NULL;
	if (hidden)
		reel_note(query->observer, "%s", hidden->message);
	for (size_t i = 0; i < query->word_count; i++)
		if (reel_probe_place_length(query->words[i]))
			REEL_TRY(reel_probes_list(query->words[i], query->with_fields, visit_probe, query));
	return NULL;
}
