/* The syntax of -e and the attrs that result, on a made-up machine. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/builtin.h"
#include "capture/catalog.h"
#include "capture/plan.h"
#include "capture/probe.h"
#include "capture/session.h"
#include "support/check.h"

#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)
#define PMU REEL_PMU_FOLDER "/"
#define FORMAT(name, id)                                                                                               \
	"name: " name "\nID: " id "\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"              \
	"\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;\n"

static const char *const files[][2] = {
	{ "devices/system/cpu/online", "0" },
	{ PMU "cpu/type", "4" },
	{ PMU "cpu/format/event", "config:0-7,32-35" },
	{ PMU "cpu/format/umask", "config:8-15" },
	{ PMU "cpu/format/edge", "config:18" },
	{ PMU "cpu/format/ldlat", "config1:0-15" },
	{ PMU "cpu/format/wide", "config2:0-63" },
	{ PMU "cpu/format/odd", "config9:0" },
	{ PMU "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3" },
	{ PMU "cpu/events/open-ended", "event=0x5,umask=?" },
	{ PMU "cpu/events/shared", "event=1" },
	{ PMU "cpu/events/circular", "circular" },
	{ PMU "cpu_atom/type", "10" },
	{ PMU "cpu_atom/cpus", "0" },
	{ PMU "uncore_imc/type", "17" },
	{ PMU "uncore_imc/cpumask", "0,28" },
	{ PMU "uncore_imc/format/event", "config:0-7" },
	{ PMU "uncore_imc/events/shared", "event=2" },
	{ PMU "uncore_imc/events/shared.unit", "MiB" },
	{ "events/enable", "0" },
	{ "events/sched/enable", "0" },
	{ "events/sched/sched_switch/format", FORMAT("sched_switch", "301") },
	{ "events/sched/sched_waking/format", FORMAT("sched_waking", "302") },
	{ "events/9p/9p_client_req/format", FORMAT("9p_client_req", "303") },
	{ "events/ftrace/print/format", FORMAT("print", "5") },
};

static char root[] = "/tmp/perfreel-sysfs-XXXXXX";
static struct reel_machine *machine;
static struct reel_plan plan;

static int make_machine(void **state)
{
	(void)state;
	require(mkdtemp(root));
	for (size_t i = 0; i < REEL_COUNT(files); i++) {
		char path[256];
		snprintf(path, sizeof path, "%s/%s", root, files[i][0]);
		for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
			*slash = 0;
			mkdir(path, 0700);
		}
		FILE *file = fopen(path, "w");
		require(file);
		fprintf(file, "%s\n", files[i][1]);
		fclose(file);
	}
	assert_ok(reel_machine_new(&(struct reel_kernel){ .sysfs = root, .tracefs = root }, &machine));
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static int remove_machine(void **state)
{
	(void)state;
	reel_plan_release(&plan);
	reel_machine_free(machine);
	return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct reel_error *make_plan(struct reel_capture_options options, bool sees_kernel)
{
	struct reel_abilities abilities = { .sees_kernel = sees_kernel, .quiet_config = PERF_COUNT_SW_DUMMY };
	memset(abilities.can, true, sizeof abilities.can);
	reel_plan_release(&plan);
	plan = (struct reel_plan){ 0 };
	options.pids = options.all_cpus ? NULL : "1";
	return reel_plan_make(&options, machine, &abilities, &plan);
}

static struct reel_error *parse(const char *text)
{
	return make_plan((struct reel_capture_options){ .events = &(struct reel_event_request){ .text = text },
							.event_count = 1 },
			 true);
}

static const struct reel_spec *spec(size_t index)
{
	require(index < plan.specs.list.count);
	return plan.specs.list.items[index];
}

static void assert_names(const char *expected)
{
	REEL_LOCAL(reel_buffer) names = { 0 };
	REEL_EACH(each, &plan.specs.list)
		if ((*each)->role == REEL_SPEC_EVENT)
			reel_buffer_printf(&names, "%s%s", names.size ? " " : "", (*each)->name);
	assert_string_equal(reel_buffer_string(&names), expected);
}

static void names_give_their_type_and_config(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint32_t type;
		uint64_t config, config1, config2;
	} cases[] = {
		{ "cycles", 0, 0, 0, 0 },
		{ "branch-instructions", 0, 4, 0, 0 },
		{ "branch-misses", 0, 5, 0, 0 },
		{ "ref-cycles", 0, 9, 0, 0 },
		{ "task-clock", 1, 1, 0, 0 },
		{ "cs", 1, 3, 0, 0 },
		{ "L1-dcache-load-misses", 3, 0x10000, 0, 0 },
		{ "LLC-stores", 3, 0x102, 0, 0 },
		{ "dtlb-prefetch-miss", 3, 0x10203, 0, 0 },
		{ "branch-load-misses", 3, 0x10005, 0, 0 },
		{ "node-misses", 3, 0x10006, 0, 0 },
		{ "r1a8", 4, 0x1a8, 0, 0 },
		{ "r0xFFFFFFFFFFFFFFFF:u", 4, UINT64_MAX, 0, 0 },
		{ "cpu/r1a8/", 4, 0x1a8, 0, 0 },
		{ "cpu/event=0x3c,umask=2,edge/", 4, 0x4023c, 0, 0 },
		{ "cpu/event=0x1c0/", 4, 0x1000000c0, 0, 0 },
		{ "cpu/wide=0xffffffffffffffff/", 4, 0, 0, UINT64_MAX },
		{ "cpu/config=7,config1=8,config2=9/", 4, 7, 8, 9 },
		{ "cpu/mem-loads/", 4, 0x1cd, 3, 0 },
		{ "cpu/mem-loads,ldlat=30/P", 4, 0x1cd, 30, 0 },
		{ "mem-loads:pp", 4, 0x1cd, 3, 0 },
		{ "mem-loads/ldlat=4/", 4, 0x1cd, 4, 0 },
		{ "cpu/open-ended,umask=6/", 4, 0x605, 0, 0 },
		{ "cpu_atom/instructions/", 0, UINT64_C(10) << 32 | 1, 0, 0 },
		{ "uncore_imc/shared/", 17, 2, 0, 0 },
		{ "sched:sched_switch", 2, 301, 0, 0 },
		{ "9p:9p_client_req", 2, 303, 0, 0 },
		{ "mem:0x1000/8:w", 5, 0, 0x1000, 8 },
		{ "mem:0x1000:rw:u", 5, 0, 0x1000, 4 },
		{ "kprobe:vfs_read", 2, UINT16_MAX, 0, 0 },
		{ "kretprobe:vfs_read", 2, UINT16_MAX, 0, 0 },
	};
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		assert_ok(parse(cases[i].text));
		assert_names(cases[i].text);
		assert_int_equal(spec(0)->attr.type, cases[i].type);
		assert_int_equal(spec(0)->attr.config, cases[i].config);
		assert_int_equal(spec(0)->attr.config1, cases[i].config1);
		assert_int_equal(spec(0)->attr.config2, cases[i].config2);
	}
}

static void every_listed_generic_name_parses_to_itself(void **state)
{
	(void)state;
	struct reel_builtin builtin;
	size_t caches = 0;
	for (size_t position = 0; reel_builtin_next(&position, &builtin);) {
		assert_ok(parse(builtin.name.text));
		assert_int_equal(spec(0)->attr.type, builtin.type);
		assert_int_equal(spec(0)->attr.config, builtin.config);
		caches += builtin.type == PERF_TYPE_HW_CACHE;
	}
	assert_int_equal(caches, 32);
}

static void modifiers_set_their_flags(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint64_t flags;
	} cases[] = {
		{ "cs", 0 },
		{ "cycles", FLAG(EXCLUDE_GUEST) },
		{ "cs:u", FLAG(EXCLUDE_KERNEL) | FLAG(EXCLUDE_HV) },
		{ "cs:uk", FLAG(EXCLUDE_HV) },
		{ "cs//k", FLAG(EXCLUDE_USER) | FLAG(EXCLUDE_HV) },
		{ "sched:sched_switch:k", FLAG(EXCLUDE_USER) | FLAG(EXCLUDE_HV) },
		{ "cycles:G", FLAG(EXCLUDE_HOST) },
		{ "cycles:GHpp", FLAG(PRECISE_HIGH) },
		{ "cs:IDe", FLAG(EXCLUDE_IDLE) | FLAG(PINNED) | FLAG(EXCLUSIVE) },
		{ "{cs:u,cs}:k", FLAG(EXCLUDE_HV) },
	};
	const uint64_t others = FLAG(DISABLED) | FLAG(INHERIT) | FLAG(FREQ) | FLAG(SAMPLE_ID_ALL) | FLAG(USE_CLOCKID);
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		assert_ok(parse(cases[i].text));
		assert_int_equal(spec(0)->attr.flags & ~others, cases[i].flags);
	}
}

static void lists_patterns_and_groups_expand_in_order(void **state)
{
	(void)state;
	assert_ok(parse("cs, pair{cpu/event=1,name='a,b/c'/,sched:*}:D ,*:9p*,kprobe:f+0x10/name=k/"));
	assert_names("cs a,b/c sched:sched_switch sched:sched_waking 9p:9p_client_req k");
	assert_string_equal(spec(1)->group, "pair");
	assert_int_equal(spec(1)->members, 2);
	assert_int_equal(spec(1)->attr.flags & (FLAG(DISABLED) | FLAG(PINNED)), FLAG(DISABLED) | FLAG(PINNED));
	assert_int_equal(spec(3)->attr.flags & (FLAG(DISABLED) | FLAG(PINNED)), 0);
	assert_int_equal(spec(5)->probe->offset, 16);
	assert_false(reel_attr_has(&spec(5)->attr, REEL_ATTR_INHERIT));
	assert_ok(parse("*:*"));
	assert_names("9p:9p_client_req sched:sched_switch sched:sched_waking");
}

static void terms_override_the_options(void **state)
{
	(void)state;
	const struct reel_event_request request = {
		.text = "cycles,cycles/period=1000,call-graph=no,overwrite/,cs/freq=7,no-inherit/,"
			"sched:sched_switch/call-graph=dwarf,stack-size=100/,sched:sched_waking/period=5,max-stack=4/"
	};
	assert_ok(make_plan(
		(struct reel_capture_options){
			.events = &request, .event_count = 1, .frequency = 99, .stacks.mode = REEL_CALL_GRAPH_FP },
		true));
	static const uint64_t rates[] = { 99, 1000, 7, 1, 5 };
	for (size_t i = 0; i < REEL_COUNT(rates); i++) {
		assert_int_equal(spec(i)->attr.sample_period, rates[i]);
		assert_int_equal(reel_attr_has(&spec(i)->attr, REEL_ATTR_FREQ), i == 0 || i == 2);
		assert_int_equal(!(spec(i)->attr.sample_type & PERF_SAMPLE_CALLCHAIN), i == 1);
		assert_int_equal(!(spec(i)->attr.sample_type & PERF_SAMPLE_PERIOD), i == 4);
		assert_int_equal(!reel_attr_has(&spec(i)->attr, REEL_ATTR_INHERIT), i == 2);
		assert_int_equal(spec(i)->overwrite, i == 1);
	}
	assert_int_equal(spec(3)->attr.sample_stack_user, 104);
	assert_int_equal(spec(4)->attr.sample_max_stack, 4);
}

static void an_implied_event_joins_an_equal_one(void **state)
{
	(void)state;
	const struct reel_event_request requests[] = {
		{ .text = "cpu-clock,sched:sched_waking" },
		{ .text = "sched:sched_*", .implied = true, .cpu_wide = true, .stacks.mode = REEL_CALL_GRAPH_FP },
		{ .text = "sched:sched_switch", .implied = true },
		{ .text = "sched:absent", .implied = true, .optional = true },
	};
	assert_ok(make_plan((struct reel_capture_options){ .events = requests,
							   .event_count = REEL_COUNT(requests),
							   .period = 1000 },
			    true));
	assert_names("cpu-clock sched:sched_waking sched:sched_switch");
	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(spec(i)->attr.sample_period, i ? 1 : 1000);
		assert_int_equal(reel_plan_is_cpu_wide(&plan, spec(i)), i > 0);
		assert_int_equal(!(spec(i)->attr.sample_type & PERF_SAMPLE_CALLCHAIN), !i);
	}
}

static void an_ordinary_user_gets_user_mode_unless_they_chose(void **state)
{
	(void)state;
	const struct reel_event_request request = { .text = "cycles,cycles:p,cpu/event=1/,cs:k,sched:sched_switch" };
	assert_ok(make_plan((struct reel_capture_options){ .events = &request, .event_count = 1 }, false));
	assert_names("cycles:u cycles:pu cpu/event=1/u cs:k sched:sched_switch");
	for (size_t i = 0; i < 5; i++)
		assert_int_equal(reel_attr_has(&spec(i)->attr, REEL_ATTR_EXCLUDE_KERNEL), i < 3);
}

static void mistakes_are_named(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "cylces", "did you mean 'cycles'" },
		{ "mem-laods", "did you mean 'mem-loads'" },
		{ "sched:sched_swich", "did you mean 'sched:sched_switch'" },
		{ "sched_waking", "did you mean 'sched:sched_waking'" },
		{ "cpu/evnet=1/", "did you mean 'event'" },
		{ "cs/perod=1/", "did you mean 'period'" },
		{ "zzzzzz", "perfreel list" },
		{ "cpu/umask=256/", "at most 0xff" },
		{ "cpu/open-ended/", "needs a value for the term 'umask'" },
		{ "cpu/odd/", "unknown way" },
		{ "cpu/circular/", "unknown term" },
		{ "shared", "cpu/shared/ or uncore_imc/shared/" },
		{ "uncore_imc/shared.unit/", "unknown term" },
		{ "cpu/event=1", "closing '/'" },
		{ "{cs,cs", "closing '}'" },
		{ "{cs,{cs}}", "missing" },
		{ "cs}", "expected a comma" },
		{ "cs,", "missing" },
		{ "", "missing" },
		{ "{}", "missing" },
		{ "cycles:x", "unknown modifier" },
		{ "cycles:pppp", "at most 3" },
		{ "cs/period=0/", "at least 1" },
		{ "cs/period/", "needs a value" },
		{ "cs/call-graph=lbr/", "fp" },
		{ "L1-icache-stores", "no such event" },
		{ "sched:sched_switch/config=1/", "another event" },
		{ "mem:0x10:q", "access" },
		{ "kretprobe:f+4", "no offset" },
		{ "{kprobe:f,cycles}:S", "would include others" },
		{ "kprobe:", "kprobe:FUNCTION" },
		{ "kprobe:f g", "kprobe:FUNCTION" },
		{ "kprobe:f{a=arg0}", "count from arg1" },
		{ "kprobe:f{a=arg1:float}", "expected a type" },
		{ "kprobe:f{a=arg1,a=arg2}", "in two ways" },
		{ "kprobe:f{a=+0(+0(+0(+0(arg1))))}", "at most 3 pointers" },
		{ "kprobe:f{a=arg1", "expected ',' or '}'" },
		{ "kprobe:f{retval}", "a return probe" },
		{ "kretprobe:f{arg1}", "the entry's probe" },
	};
	for (size_t i = 0; i < REEL_COUNT(cases); i++)
		assert_fails(parse(cases[i][0]), cases[i][1]);
}

static void scrambled_texts_fail_or_give_whole_groups(void **state)
{
	(void)state;
	static const char *const pieces[] = { "cs",	 "cpu",	 "sched", "*", ":",    "/",	 ",", "{",
					      "}",	 "=",	 "'",	  "u", "name", "period", "1", "mem:0x",
					      "kprobe:", "arg1", "<",	  ")", " ",    "+",	 ".." };
	uint64_t seed = 1;
	size_t accepted = 0;
	for (int round = 0; round < 4000; round++) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		for (size_t count = 1 + reel_random(&seed, 7); count--;)
			reel_buffer_text(&text, pieces[reel_random(&seed, REEL_COUNT(pieces))]);
		REEL_LOCAL(reel_specs) specs = { 0 };
		REEL_AUTO(reel_error) error = reel_specs_parse(&specs, machine, reel_buffer_string(&text));
		accepted += !error;
		for (size_t i = 0; !error && i < specs.list.count; i++)
			assert_true(specs.list.items[i]->name && i + specs.list.items[i]->members < specs.list.count);
	}
	assert_in_range(accepted, 20, 2000);
}

static void option_values_are_parsed(void **state)
{
	(void)state;
	size_t bytes, page = sysconf(_SC_PAGESIZE);
	assert_ok(reel_capture_parse_ring_size("100", &bytes));
	assert_int_equal(bytes, 128 * page);
	assert_ok(reel_capture_parse_ring_size("3M", &bytes));
	assert_int_equal(bytes, REEL_MIB(4));
	assert_fails(reel_capture_parse_ring_size("0", &bytes), "one page");
	assert_fails(reel_capture_parse_ring_size("4503599627370496", &bytes), "one page");
	struct reel_stack_options stacks;
	assert_ok(reel_capture_parse_stacks("dwarf,16384", &stacks));
	assert_true(stacks.mode == REEL_CALL_GRAPH_DWARF && stacks.size == 16384);
	assert_fails(reel_capture_parse_stacks("dwarf,70000", &stacks), "at most");
	assert_fails(make_plan((struct reel_capture_options){ .clock = "sundial" }, true), "unknown clock");
	assert_fails(make_plan((struct reel_capture_options){ .frequency = 1, .period = 1 }, true), "not both");
}

/** A hybrid processor with one level of precision, which cannot tell guests apart. A timer stands in for its counter.
 */
static int open_on_made_up_processor(void *accepted, const struct reel_attr *attr, int pid, int cpu, int group,
				     unsigned long flags)
{
	struct reel_attr real = *attr;
	if (attr->type == PERF_TYPE_HARDWARE) {
		errno = !accepted			  ? ENOENT :
			attr->flags & FLAG(PRECISE_HIGH)  ? EOPNOTSUPP :
			attr->flags & FLAG(EXCLUDE_GUEST) ? EINVAL :
							    0;
		if (errno || !accepted)
			return -1;
		*(struct reel_attr *)accepted = *attr;
		real.type = PERF_TYPE_SOFTWARE;
		real.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	return reel_kernel_open(NULL, &real, pid, cpu, group, flags);
}

static struct reel_error *open_event(const char *text, struct reel_attr *accepted, struct reel_capture **capture)
{
	const struct reel_capture_options options = {
		.events = &(struct reel_event_request){ .text = text },
		.event_count = 1,
		.command = (char *[]){ "true", NULL },
		.kernel = { .open = open_on_made_up_processor, .context = accepted, .sysfs = root },
	};
	return reel_capture_open(&options, capture);
}

static void hardware_events_get_what_the_processor_takes(void **state)
{
	(void)state;
	if (reel_machine_try(machine, &(struct reel_attr){ .type = PERF_TYPE_SOFTWARE, .flags = FLAG(EXCLUDE_KERNEL) },
			     false))
		skip();
	struct reel_attr accepted;
	REEL_AUTO(reel_capture) precise = NULL;
	assert_ok(open_event("instructions:uP", &accepted, &precise));
	assert_int_equal(accepted.config, UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
	assert_int_equal(accepted.flags & (FLAG(PRECISE_LOW) | FLAG(PRECISE_HIGH)), FLAG(PRECISE_LOW));
	REEL_AUTO(reel_capture) counted = NULL;
	assert_fails(open_event("cycles:upp", &accepted, &counted), "fewer 'p'");
	assert_ok(open_event(NULL, &accepted, &counted));
	assert_memory_equal(reel_capture_meta(counted)->events.items[0]->name, "cycles", 6);
	REEL_AUTO(reel_capture) timed = NULL;
	assert_fails(open_event("cycles", NULL, &timed), "this machine lacks the event");
	assert_ok(open_event(NULL, NULL, &timed));
	assert_memory_equal(reel_capture_meta(timed)->events.items[0]->name, "cpu-clock", 9);
}

static void add_entry(void *text, const struct reel_catalog_entry *entry)
{
	reel_buffer_printf(text, "%s (%s)\n", entry->name, entry->detail);
}

static void the_catalog_has_named_events_and_fields(void **state)
{
	(void)state;
	REEL_LOCAL(reel_buffer) text = { 0 };
	assert_ok(reel_catalog_list(&(struct reel_catalog_query){ .words = (const char *[]){ "shared", "*_waking" },
								  .word_count = 2,
								  .with_fields = true,
								  .kernel = { .sysfs = root, .tracefs = root },
								  .visit = add_entry,
								  .context = &text }));
	assert_string_equal(reel_buffer_string(&text),
			    "cpu/shared/ (event=1)\nuncore_imc/shared/ (event=2)\nsched:sched_waking (comm, pid)\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_give_their_type_and_config),
		cmocka_unit_test(every_listed_generic_name_parses_to_itself),
		cmocka_unit_test(modifiers_set_their_flags),
		cmocka_unit_test(lists_patterns_and_groups_expand_in_order),
		cmocka_unit_test(terms_override_the_options),
		cmocka_unit_test(an_implied_event_joins_an_equal_one),
		cmocka_unit_test(an_ordinary_user_gets_user_mode_unless_they_chose),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(scrambled_texts_fail_or_give_whole_groups),
		cmocka_unit_test(option_values_are_parsed),
		cmocka_unit_test(hardware_events_get_what_the_processor_takes),
		cmocka_unit_test(the_catalog_has_named_events_and_fields),
	};
	return cmocka_run_group_tests(tests, make_machine, remove_machine);
}
