/* The expression language, against known answers and against wider arithmetic. */
#include <fnmatch.h>

#include "expr/expr.h"
#include "expr/glob.h"
#include "support/traced.h"

static const char format[] = REEL_TRACED_START REEL_TRACED_FIELD("char comm[8]", 8, 8, 1)
	REEL_TRACED_FIELD("int ret", 16, 4, 1) REEL_TRACED_FIELD("unsigned int flags", 20, 4, 0)
		REEL_TRACED_FIELD("u64 huge", 24, 8, 0) REEL_TRACED_FIELD("short pair[2]", 32, 4, 1)
			REEL_TRACED_FIELD("__data_loc char[] path", 36, 4, 1)
				REEL_TRACED_FIELD("u64 beyond", 200, 8, 0) "\nprint fmt: \"\"\n";

struct world {
	struct reel_fixture fixture;
	struct reel_tasks *tasks;
	struct reel_record record;
	struct reel_buffer text;
};

static struct world world_make(bool swap)
{
	struct world world = { .fixture = reel_fixture_make(swap), .tasks = reel_tasks_new(REEL_TASKS_HISTORY) };
	reel_fixture_comm(&world.fixture, 1, 10, 11, "worker");
	assert_ok(reel_tasks_apply(world.tasks, &reel_fixture_batch(&world.fixture)->records.items[0]));
	reel_traced_declare(&world.fixture, (const char *[]){ format }, 1);
	REEL_LOCAL(reel_buffer) payload = { .swap = swap };
	reel_buffer_u64(&payload, 0);
	reel_buffer_text(&payload, "fullname"); // It fills its field, so no NUL ends it.
	reel_buffer_u32(&payload, (uint32_t)-2);
	reel_buffer_u32(&payload, UINT32_MAX - 1);
	reel_buffer_u64(&payload, UINT64_MAX);
	reel_buffer_u16(&payload, 7);
	reel_buffer_u16(&payload, (uint16_t)-7);
	reel_buffer_u32(&payload, sizeof "/etc/passwd" << 16 | 40);
	reel_buffer_add(&payload, "/etc/passwd", sizeof "/etc/passwd");
	world.record =
		reel_traced_sample(&world.fixture, world.fixture.meta->events.items[1], payload.data, payload.size);
	return world;
}

static void world_release(struct world *world)
{
	reel_fixture_release(&world->fixture);
	reel_tasks_free(world->tasks);
	reel_buffer_release(&world->text);
}

static struct reel_error *calculate(struct world *world, const char *source, const struct reel_expr_scope *scope,
				    const struct reel_datum *extras)
{
	REEL_AUTO(reel_expr) expr = NULL;
	REEL_AUTO(reel_formula) formula = NULL;
	REEL_TRY(reel_expr_parse(source, &expr));
	REEL_TRY(reel_expr_bind(expr, world->record.event, scope, &formula));
	struct reel_datum value =
		reel_formula_value(formula, &(struct reel_subject){ &world->record, world->tasks, extras });
	world->text.size = 0;
	reel_datum_print(&value, &world->text);
	return NULL;
}

static void check_all(const char *const (*cases)[2], size_t count)
{
	for (int swap = 0; swap < 2; swap++) {
		REEL_LOCAL(world) world = world_make(swap);
		for (size_t i = 0; i < count; i++) {
			assert_ok(calculate(&world, cases[i][0], &(struct reel_expr_scope){ .allow_missing = true },
					    NULL));
			if (strcmp(reel_buffer_string(&world.text), cases[i][1]) != 0)
				fail_msg("%s gave %s, not %s", cases[i][0], reel_buffer_string(&world.text),
					 cases[i][1]);
		}
	}
}

static void fields_keep_their_sign_and_width(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "ret", "-2" },
		{ "ret < 0", "1" },
		{ "flags < 0", "0" },
		{ "flags == -2", "0" },
		{ "ret == flags", "0" },
		{ "huge", "18446744073709551615" },
		{ "huge > ret", "1" },
		{ "huge == -1", "0" },
		{ "pair[0]", "7" },
		{ "pair[1]", "-7" },
		{ "comm", "fullname" },
		{ "comm[0]", "102" },
		{ "path", "/etc/passwd" },
		{ "path[99]", "-" },
		{ "ret & 0xff", "254" },
		{ "huge & ~0xfff", "18446744073709547520" },
		{ "@tid", "11" },
		{ "@pid", "10" },
		{ "@cpu", "3" },
		{ "@comm", "worker" },
		{ "@time == 1.5s", "1" },
		{ "@period", "5" },
		{ "@event", "test:probe" },
		{ "@kernel", "1" },
	};
	check_all(cases, REEL_COUNT(cases));
}

static void operators_and_units_mean_what_the_docs_say(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "1 + 2 * 3", "7" },
		{ "10 - 3 - 2", "5" },
		{ "-7 / 2", "-3" },
		{ "-7 % 2", "-1" },
		{ "-8 >> 1", "-4" },
		{ "6 & 4 == 4", "1" },
		{ "1 << 2 + 1", "8" },
		{ "1 || 0 && 0", "1" },
		{ "not 1 == 2", "1" },
		{ "0 or 1 and not 0", "1" },
		{ "10ms", "10000000" },
		{ "2m", "120000000000" },
		{ "2M", "2097152" },
		{ "1.5KiB", "1536" },
		{ "0x1F + 0o17 + 0b11", "49" },
		{ "path ~ '/etc/*'", "1" },
		{ "path !~ \"*wd\"", "0" },
		{ "comm == 'full'", "0" },
		{ "comm > 'full'", "1" },
		{ "'a\\'b'", "a'b" },
		{ "@cpu in (1, 3)", "1" },
		{ "@comm not in ('a', 'worker')", "0" },
		{ "ret in (-2) && @cpu not in (0, 1, 2)", "1" },
	};
	check_all(cases, REEL_COUNT(cases));
}

static void what_has_no_value_is_neither_true_nor_false(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "absent == 1", "-" },
		{ "!(absent == 1)", "-" },
		{ "absent || 1", "1" },
		{ "absent && 0", "0" },
		{ "absent && 1", "-" },
		{ "beyond != 1", "-" },
		{ "@addr", "-" },
		{ "1 / 0", "-" },
		{ "huge + 1", "-" },
		{ "1 << 64", "-" },
		{ "absent[2] > 1 or ret", "1" },
	};
	check_all(cases, REEL_COUNT(cases));
}

static void errors_say_what_and_where(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "ret > ", "string\n  ret > \n        ^" },
		{ "ret = 1", "== to compare\n  ret = 1\n      ^" },
		{ "(ret", "expected ')'" },
		{ "ret 1", "operator or the end" },
		{ "'abc", "no closing '" },
		{ "1 < ret < 3", "do not chain" },
		{ "1.5", "needs a unit" },
		{ "0644", "0o644" },
		{ "99999999999999999999", "64 bits" },
		{ "10xs", "10xs" },
		{ "flgs", "try flags" },
		{ "tid", "try @tid" },
		{ "comm == bash", "text needs quotes" },
		{ "comm == 3", "cannot be compared" },
		{ "comm + 1", "needs numbers" },
		{ "ret ~ 'a'", "matches text" },
		{ "pair", "pair[0]" },
		{ "pair[2]", "2 elements" },
		{ "ret[0]", "no array" },
		{ "@addr", "not recorded" },
		{ "@frob", "means nothing" },
		{ "", "expected a field" },
	};
	REEL_LOCAL(world) world = world_make(false);
	for (size_t i = 0; i < REEL_COUNT(cases); i++)
		assert_fails(calculate(&world, cases[i][0], NULL, NULL), cases[i][1]);
}

static void size_and_depth_are_limited(void **state)
{
	(void)state;
	static const char *const cases[][4] = {
		{ "(", "1", ")", "nest at most" },
		{ "!", "1", "", "nest at most" },
		{ "1+", "1", "", "at most 512" },
	};
	REEL_LOCAL(world) world = world_make(false);
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		REEL_LOCAL(reel_buffer) source = { 0 };
		for (int part = 0; part < 3; part++)
			for (int copies = part == 1 ? 1 : 100000; copies > 0; copies--)
				reel_buffer_text(&source, cases[i][part]);
		assert_fails(calculate(&world, reel_buffer_string(&source), NULL, NULL), cases[i][3]);
	}
	assert_fails(calculate(&world,
			       "((((((((1 in (1,2,3)) in (1,2,3)) in (1,2,3)) in (1,2,3)) in (1,2,3)) in (1,2,3)) "
			       "in (1,2,3)) in (1,2,3)) in (1,2,3)",
			       NULL, NULL),
		     "too many lists");
}

static void a_prefix_ends_where_the_expression_does(void **state)
{
	(void)state;
	static const char *const cases[][3] = {
		{ "if bytes > 4096 -> B", "bytes > 4096", "-> B" },
		{ "if a-1->B", "a-1", "->B" },
		{ "if dev, sector)", "dev", ", sector)" },
		{ "if (a) )", "(a)", ")" },
		{ "if p99(req, 5s) > 1ms for 3s", "p99(req, 5s) > 1ms", "for 3s" },
		{ "if order origin", "order", "origin" },
	};
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		REEL_AUTO(reel_expr) expr = NULL;
		size_t position = strlen("if");
		assert_ok(reel_expr_parse_prefix(cases[i][0], &position, &expr));
		assert_string_equal(reel_expr_text(expr), cases[i][1]);
		assert_string_equal(cases[i][0] + position, cases[i][2]);
	}
}

static void extras_hide_fields(void **state)
{
	(void)state;
	static const struct reel_expr_extra names[] = { { "ret", false }, { "p99(req)", false }, { "@comm", true } };
	struct reel_datum values[] = { reel_datum_signed(-40), reel_datum_unsigned(82), reel_datum_string("other") };
	REEL_LOCAL(world) world = world_make(false);
	assert_ok(calculate(&world, "ret + p99(req) + (@comm == 'other')", &(struct reel_expr_scope){ names, 3, false },
			    values));
	assert_string_equal(reel_buffer_string(&world.text), "43");
}

#ifdef __SIZEOF_INT128__
static __int128 random_number(uint64_t *seed)
{
	static const uint64_t edges[] = { 0, 2, 63, INT32_MAX, INT64_MAX, UINT64_MAX - 1 };
	uint64_t size = reel_random(seed, 3) ? edges[reel_random(seed, REEL_COUNT(edges))] + reel_random(seed, 2) :
					       reel_random(seed, 0) >> reel_random(seed, 64);
	return size <= (uint64_t)INT64_MAX + 1 && reel_random(seed, 2) ? -(__int128)size : size;
}

static bool model(char op, __int128 a, __int128 b, __int128 *result)
{
	if ((op == '*' && __builtin_mul_overflow(a, b, result)) || (strchr("/%", op) && !b))
		return false;
	if (op != '*')
		*result = op == '+' ? a + b :
			  op == '-' ? a - b :
			  op == '/' ? a / b :
			  op == '%' ? a % b :
			  op == '&' ? a & b :
			  op == '|' ? a | b :
			  op == '^' ? a ^ b :
			  op == '<' ? a < b :
				      a > b;
	return *result >= INT64_MIN && *result <= UINT64_MAX;
}

static void print_wide(__int128 number, struct reel_buffer *out)
{
	reel_buffer_printf(out, "%s%llu", number < 0 ? "-" : "", (unsigned long long)(number < 0 ? -number : number));
}
#endif

static void arithmetic_is_exact_or_has_no_value(void **state)
{
	(void)state;
#ifdef __SIZEOF_INT128__
	REEL_LOCAL(world) world = world_make(false);
	uint64_t seed = 1;
	for (int round = 0; round < 50000; round++) {
		__int128 a = random_number(&seed), b = random_number(&seed), result = 0;
		char op = "+-*/%&|^<>"[reel_random(&seed, 10)];
		REEL_LOCAL(reel_buffer) source = { 0 }, expected = { 0 };
		print_wide(a, &source);
		reel_buffer_printf(&source, " %c ", op);
		print_wide(b, &source);
		if (model(op, a, b, &result))
			print_wide(result, &expected);
		else
			reel_buffer_char(&expected, '-');
		assert_ok(calculate(&world, reel_buffer_string(&source), NULL, NULL));
		assert_string_equal(reel_buffer_string(&world.text), reel_buffer_string(&expected));
	}
#else
	skip();
#endif
}

static const char *random_text(uint64_t *seed, const char *const *pieces, size_t count, struct reel_buffer *out)
{
	out->size = 0;
	for (uint64_t length = reel_random(seed, 8); length > 0; length--)
		reel_buffer_text(out, pieces[reel_random(seed, count)]);
	return reel_buffer_string(out);
}

static void any_text_gives_a_value_or_a_usage_error(void **state)
{
	(void)state;
	static const char *const pieces[] = { "ret",   "comm", "pair", "@comm", "[",  "]", "(",	   ")", "1", "0x",
					      "'",     "'a'",  " ",    "-",	">",  "=", "&",	   "~", "!", " in ",
					      " not ", ",",    ".",    "ms",	"\\", "@", "\xff", "/" };
	REEL_LOCAL(world) world = world_make(false);
	REEL_LOCAL(reel_buffer) source = { 0 };
	uint64_t seed = 2;
	unsigned valid = 0;
	for (int round = 0; round < 50000; round++) {
		REEL_AUTO(reel_error) error =
			calculate(&world, random_text(&seed, pieces, REEL_COUNT(pieces), &source), NULL, NULL);
		assert_true(!error || error->code == REEL_ERR_USAGE);
		valid += !error;
	}
	assert_true(valid > 1000);
}

static void patterns_match_as_in_the_shell(void **state)
{
	(void)state;
	static const char *const elements[] = { "a", "b", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "[]]", "\\*" };
	static const char *const letters[] = { "a", "a", "b", "c", "*", "]" };
	REEL_LOCAL(reel_buffer) pattern = { 0 }, text = { 0 };
	uint64_t seed = 3;
	for (int round = 0; round < 50000; round++) {
		bool expected = fnmatch(random_text(&seed, elements, REEL_COUNT(elements), &pattern),
					random_text(&seed, letters, REEL_COUNT(letters), &text), 0) == 0;
		assert_int_equal(reel_glob_matches(reel_buffer_bytes(&pattern), reel_buffer_bytes(&text)), expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_keep_their_sign_and_width),
		cmocka_unit_test(operators_and_units_mean_what_the_docs_say),
		cmocka_unit_test(what_has_no_value_is_neither_true_nor_false),
		cmocka_unit_test(errors_say_what_and_where),
		cmocka_unit_test(size_and_depth_are_limited),
		cmocka_unit_test(a_prefix_ends_where_the_expression_does),
		cmocka_unit_test(extras_hide_fields),
		cmocka_unit_test(arithmetic_is_exact_or_has_no_value),
		cmocka_unit_test(any_text_gives_a_value_or_a_usage_error),
		cmocka_unit_test(patterns_match_as_in_the_shell),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
