/* Tracepoint payloads: against known text, against libtraceevent's own printer, and with hostile input. */
#include <event-parse.h>
#include <fcntl.h>
#include <glob.h>

#include "base/arena.h"
#include "os/io.h"
#include "support/traced.h"
#include "text/payload.h"

#define PAYLOAD_SIZE 84
#define FIELDS                                                                                                         \
	REEL_TRACED_START                                                                                              \
	REEL_TRACED_FIELD("char comm[8]", 8, 8, 1)                                                                     \
	REEL_TRACED_FIELD("int ret", 16, 4, 1)                                                                         \
	REEL_TRACED_FIELD("short small", 20, 2, 1)                                                                     \
	REEL_TRACED_FIELD("u8 byte", 22, 1, 0)                                                                         \
	REEL_TRACED_FIELD("const char * why", 24, 8, 0)                                                                \
	REEL_TRACED_FIELD("u32 pair[2]", 32, 8, 0)                                                                     \
	REEL_TRACED_FIELD("__data_loc char[] path", 40, 4, 1)                                                          \
	REEL_TRACED_FIELD("__u8 address[16]", 44, 16, 0)
#define ALL_FIELDS                                                                                                     \
	"comm=fullname ret=-2 small=-3 byte=5 why=0xffffffff81000010 pair=[1,2] path=/a\\x1b[0m "                      \
	"address=[32,1,13,184,0,0,0,0,0,0,0,0,0,0,0,1]"

static void make_payload(struct reel_buffer *payload)
{
	reel_buffer_u64(payload, 0);
	reel_buffer_text(payload, "fullname");
	reel_buffer_u32(payload, (uint32_t)-2);
	reel_buffer_u16(payload, (uint16_t)-3);
	reel_buffer_add(payload, "\5", 2);
	reel_buffer_u64(payload, UINT64_C(0xffffffff81000010));
	reel_buffer_u32(payload, 1);
	reel_buffer_u32(payload, 2);
	reel_buffer_u32(payload, sizeof "/a\033[0m" << 16 | 60);
	reel_buffer_add(payload, "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1", 16);
	reel_buffer_text(payload, "/a\033[0m");
	reel_buffer_fill(payload, 0, PAYLOAD_SIZE - payload->size);
}

/** Some formats, ready to print. Event n + 1 has format n. */
struct bench {
	struct reel_fixture fixture;
	struct reel_payloads *payloads;
	struct reel_buffer text;
};

static struct bench bench_make(const char *const *formats, size_t count, bool swap)
{
	struct bench bench = { .fixture = reel_fixture_make(swap), .payloads = reel_payloads_new() };
	reel_traced_declare(&bench.fixture, formats, count);
	assert_ok(reel_payloads_add(bench.payloads, bench.fixture.meta));
	return bench;
}

static void bench_release(struct bench *bench)
{
	reel_payloads_free(bench->payloads);
	reel_fixture_release(&bench->fixture);
	reel_buffer_release(&bench->text);
}

static const struct reel_event *event_of(const struct bench *bench, size_t format)
{
	return bench->fixture.meta->events.items[format + 1];
}

static const char *print(struct bench *bench, size_t format, const void *payload, size_t size)
{
	struct reel_record record = reel_traced_sample(&bench->fixture, event_of(bench, format), payload, size);
	bench->text.size = 0;
	reel_payload_print(bench->payloads, &record, NULL, &bench->text);
	return reel_buffer_string(&bench->text);
}

static void check(const char *print_format, size_t size, const char *expected)
{
	REEL_LOCAL(reel_buffer) format = { 0 };
	reel_buffer_printf(&format, "%s\nprint fmt: %s\n", FIELDS, print_format);
	for (int swap = 0; swap < 2; swap++) {
		REEL_LOCAL(bench) bench = bench_make((const char *[]){ reel_buffer_string(&format) }, 1, swap);
		REEL_LOCAL(reel_buffer) payload = { .swap = swap };
		make_payload(&payload);
		assert_string_equal(print(&bench, 0, payload.data, size), expected);
	}
}

static const char *const known[][2] = {
	{ "\"%s %d %u %x\", REC->comm, REC->ret, REC->ret, REC->byte", "fullname -2 4294967294 5" },
	{ "\"[%5d|%-5d|%05d|%+d|%#06x|%.3u|%#o]\", REC->ret, REC->ret, REC->ret, REC->byte, REC->byte, REC->byte, 8",
	  "[   -2|-2   |-0002|+5|0x0005|005|010]" },
	{ "\"%10s|%-10s|%.*s|%c|100%%\\n\", REC->comm, REC->comm, REC->byte, REC->comm, 65",
	  "  fullname|fullname  |fulln|A|100%" },
	{ "\"%d %ld %s\", REC->small, REC->ret, REC->ret < 0 ? \"failed\" : \"ok\"", "-3 -2 failed" },
	{ "\"%d %d\", REC->ret == 0xfffffffe, (unsigned char)REC->ret", "1 254" },
	{ "\"%s\", __print_flags(REC->byte, \"|\", { 1, \"A\" }, { 2, \"B\" }, { (1 << 2), \"C\" })", "A|C" },
	{ "\"%s\", __print_flags(REC->byte, \"|\", { 1, \"A\" })", "A|0x4" },
	{ "\"%s %s\", __print_symbolic(REC->ret, { -2, \"ENOENT\" }), __print_symbolic(REC->byte, { 1, \"ONE\" })",
	  "ENOENT 0x5" },
	{ "\"%s\", __print_symbolic(REC->pair[0], { TIMER_SOFTIRQ, \"TIMER\" })", "TIMER" },
	{ "\"%s %p %ps\", REC->why, REC->why, REC->why",
	  "Rescheduling interrupts 0xffffffff81000010 0xffffffff81000010" },
	{ "\"%s %s\", __print_array(REC->pair, 2, 4), __print_hex(REC->address, 3)", "1 2 20 01 0d" },
	{ "\"%pI6c %pI4 %pM\", REC->address, REC->address, REC->address", "2001:db8::1 32.1.13.184 20:01:0d:b8:00:00" },
	{ "\"%pU\", REC->address", "20010db8-0000-0000-0000-000000000001" },
	{ "\"\\\"%s\\\"\", __get_str(path)", "\"/a\\x1b[0m\"" },
};

static void formats_print_as_in_the_kernel(void **state)
{
	(void)state;
	for (size_t i = 0; i < REEL_COUNT(known); i++)
		check(known[i][0], PAYLOAD_SIZE, known[i][1]);
}

/** The compiler works out each answer, from the same text. */
#define CHECK_AS_C(expression) check_number(#expression, (long long)(expression))

static void check_number(const char *expression, long long expected)
{
	REEL_LOCAL(reel_buffer) format = { 0 }, text = { 0 };
	reel_buffer_printf(&format, "\"%%lld\", %s", expression);
	reel_buffer_printf(&text, "%lld", expected);
	check(reel_buffer_string(&format), PAYLOAD_SIZE, reel_buffer_string(&text));
}

static void expressions_group_as_in_c(void **state)
{
	(void)state;
	const struct {
		int ret;
		short small;
		uint8_t byte;
		uint32_t pair[2];
	} fields = { -2, -3, 5, { 1, 2 } }, *REC = &fields;
	CHECK_AS_C(REC->byte & (2 | 8));
	CHECK_AS_C(100 / (REC->byte + 5));
	CHECK_AS_C((REC->byte + 5) * 3);
	CHECK_AS_C(REC->byte - 1 - 2);
	CHECK_AS_C(100 / REC->byte * 2 % 7);
	CHECK_AS_C(REC->byte * -REC->small + 1);
	CHECK_AS_C(!(REC->byte & 2) && REC->ret);
	CHECK_AS_C(REC->byte & ~(1 | 2));
	CHECK_AS_C(REC->ret / 2 + (REC->small >> 1));
	CHECK_AS_C(REC->pair[0] - REC->pair[1]);
	CHECK_AS_C((long long)REC->pair[0] - REC->pair[1]);
	CHECK_AS_C(REC->ret > 0 ? 1 : REC->small < 0 ? 2 + 5 : 3);
	CHECK_AS_C(3 * (REC->ret ? 4 : 5) + (1ULL << 40));
}

static void unusable_formats_fall_back_to_fields(void **state)
{
	(void)state;
	static const char *const formats[] = {
		"\"%s\", some_function(REC->ret)",
		"\"%d\", REC->absent",
		"\"%d %d\", REC->ret",
		"\"%n\", REC->ret",
		"\"%d\", REC->ret == SOME_ENUM",
		"\"%d\", REC->pair[2]",
		"\"%d\", REC->pair[REC->ret]",
		"\"%d\", 1 / (REC->ret + 2)",
		"\"%s\", __print_hex(REC->address, 100000)",
		"\"%s\", REC->ret ?",
		"\"%s\", __print_array(REC->pair, 2, 0)",
		"\"%pI6\", REC->pair",
		"\"%s\", __print_symbolic(REC->ret, { 1 / 0, \"no value\" })",
	};
	for (size_t i = 0; i < REEL_COUNT(formats); i++)
		check(formats[i], PAYLOAD_SIZE, ALL_FIELDS);
}

static void a_short_payload_shows_the_fields_that_it_has(void **state)
{
	(void)state;
	check("\"%s\", __get_str(path)", 20, "comm=fullname ret=-2 small=? byte=? why=? pair=? path=? address=?");
}

static void a_format_that_nests_too_deeply_costs_no_other(void **state)
{
	(void)state;
	REEL_LOCAL(reel_buffer) deep = { 0 };
	reel_buffer_text(&deep, FIELDS "\nprint fmt: \"%d\", ");
	reel_buffer_fill(&deep, '(', 1000000);
	const char *formats[] = {
		reel_buffer_string(&deep),
		"name: next\nID: 8\nformat:\n" REEL_TRACED_FIELD("int common_pid", 4, 4, 1) "\n" REEL_TRACED_FIELD(
			"int ret", 16, 4, 1) "\nprint fmt: \"got %d\", REC->ret\n"
	};
	REEL_LOCAL(bench) bench = bench_make(formats, 2, false);
	REEL_LOCAL(reel_buffer) payload = { 0 };
	make_payload(&payload);
	assert_false(reel_payloads_has_format(bench.payloads, event_of(&bench, 0)));
	assert_string_equal(print(&bench, 1, payload.data, payload.size), "got -2");
}

static void print_random_payloads(struct bench *bench, size_t format, uint64_t *seed)
{
	for (int round = 0; round < 10; round++) {
		uint8_t payload[2 * PAYLOAD_SIZE];
		for (size_t i = 0; i < sizeof payload; i++)
			payload[i] = (uint8_t)reel_random(seed, round % 2 ? 256 : 2);
		for (const char *text = print(bench, format, payload, reel_random(seed, sizeof payload)); *text; text++)
			assert_true((uint8_t)*text >= ' ' && *text != 0x7f);
	}
}

static void garbled_formats_and_payloads_give_one_clean_line(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (int round = 0; round < 200; round++) {
		REEL_LOCAL(reel_buffer) format = { 0 };
		reel_buffer_printf(&format, "%s\nprint fmt: %s\n", FIELDS, known[round % REEL_COUNT(known)][0]);
		for (int change = 0; change < 2; change++) {
			size_t from = reel_random(&seed, 3) ? strlen(FIELDS) : strlen(REEL_TRACED_START);
			format.data[from + reel_random(&seed, format.size - from)] =
				"09%*([\",?\033 s"[reel_random(&seed, 12)];
		}
		REEL_LOCAL(bench) bench = bench_make((const char *[]){ reel_buffer_string(&format) }, 1, false);
		print_random_payloads(&bench, 0, &seed);
	}
}

/* The running kernel's formats */

enum { TAME_SIZE = 4096, DYNAMIC_AT = 3000, DYNAMIC_SIZE = 64 };

/** A payload on which libtraceevent is safe and right: small positive numbers, and sound offsets. */
static void make_tame_payload(const struct reel_tracepoint *tracepoint, uint64_t *seed, uint8_t *payload)
{
	memset(payload, 0, TAME_SIZE);
	memcpy(payload + DYNAMIC_AT, "text", sizeof "text");
	for (const struct reel_field *field = tracepoint->fields; field < tracepoint->fields + tracepoint->field_count;
	     field++) {
		uint8_t *at = payload + field->offset;
		if (field->offset + field->size >= DYNAMIC_AT)
			continue;
		if (field->kind == REEL_FIELD_NUMBER)
			at[REEL_HOST_BIG_ENDIAN ? field->size - 1 : 0] = (uint8_t)(1 + reel_random(seed, 4));
		else if (field->kind == REEL_FIELD_ARRAY)
			memset(at, 'a' + (int)reel_random(seed, 26), field->size / 2);
		else
			reel_store32(at,
				     DYNAMIC_SIZE << 16 |
					     (DYNAMIC_AT - (field->kind == REEL_FIELD_REL_LOC ? field->offset + 4 : 0)),
				     false);
	}
	reel_store16(payload, (uint16_t)tracepoint->id, false);
}

static bool agrees_with_library(struct bench *bench, size_t format, uint64_t *seed)
{
	const struct reel_tracepoint *tracepoint = event_of(bench, format)->tracepoint;
	struct tep_handle *library = tep_alloc();
	tep_set_long_size(library, 8);
	tep_set_file_bigendian(library, REEL_HOST_BIG_ENDIAN);
	require(!tep_parse_event(library, tracepoint->format, strlen(tracepoint->format), "test"));
	bool agrees = true;
	for (int round = 0; round < 4 && agrees; round++) {
		uint8_t payload[TAME_SIZE];
		make_tame_payload(tracepoint, seed, payload);
		struct trace_seq theirs;
		trace_seq_init(&theirs);
		tep_print_event(library, &theirs, &(struct tep_record){ .data = payload, .size = TAME_SIZE }, "%s",
				TEP_PRINT_INFO);
		trace_seq_terminate(&theirs);
		if (theirs.len && theirs.buffer[theirs.len - 1] == '\n')
			theirs.buffer[theirs.len - 1] = 0;
		const char *ours = print(bench, format, payload, TAME_SIZE);
		agrees = strcmp(ours, theirs.buffer) == 0;
		if (!agrees)
			print_message("%s\n  ours:   %.200s\n  theirs: %.200s\n", tracepoint->name, ours,
				      theirs.buffer);
		trace_seq_destroy(&theirs);
	}
	tep_free(library);
	return agrees;
}

static void kernel_formats_print_as_libtraceevent_prints_them(void **state)
{
	(void)state;
	glob_t paths;
	if (sizeof(long) != 8 || glob("/sys/kernel/tracing/events/*/*/format", 0, NULL, &paths) != 0)
		skip();
	REEL_LOCAL_VEC(const char *) formats = { 0 };
	REEL_LOCAL(reel_arena) arena = { 0 };
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		REEL_AUTO(reel_error) gone = reel_io_slurp(AT_FDCWD, paths.gl_pathv[i], REEL_MIB(1), &text);
		if (!gone && !strstr(paths.gl_pathv[i], "/ftrace/"))
			require(reel_vec_push(&formats, reel_arena_string(&arena, (const char *)text.data, text.size)));
	}
	globfree(&paths);
	if (!formats.count)
		skip();
	REEL_LOCAL(bench) bench = bench_make(formats.items, formats.count, false);
	tep_set_loglevel(TEP_LOG_NONE);
	size_t usable = 0, same = 0;
	uint64_t seed = 1;
	for (size_t i = 0; i < formats.count; i++) {
		print_random_payloads(&bench, i, &seed);
		if (reel_payloads_has_format(bench.payloads, event_of(&bench, i))) {
			usable++;
			same += agrees_with_library(&bench, i, &seed);
		}
	}
	print_message("%zu formats, %zu usable, %zu as libtraceevent prints them\n", formats.count, usable, same);
	// The library is wrong about a few, where it groups operators its own way or misreads a flag in bit 63.
	assert_true(usable >= formats.count * 95 / 100);
	assert_true(same >= usable * 97 / 100);
}

/* libtraceevent leaks a token when it parses some of the kernel's formats. LeakSanitizer calls this. */
const char *__lsan_default_suppressions(void) // NOLINT(bugprone-reserved-identifier)
{
	return "leak:libtraceevent.so\n";
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(formats_print_as_in_the_kernel),
		cmocka_unit_test(expressions_group_as_in_c),
		cmocka_unit_test(unusable_formats_fall_back_to_fields),
		cmocka_unit_test(a_short_payload_shows_the_fields_that_it_has),
		cmocka_unit_test(a_format_that_nests_too_deeply_costs_no_other),
		cmocka_unit_test(garbled_formats_and_payloads_give_one_clean_line),
		cmocka_unit_test(kernel_formats_print_as_libtraceevent_prints_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
