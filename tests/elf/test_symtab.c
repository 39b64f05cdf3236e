/* Symbol tables, kallsyms lists and demangling. */
#include "elf/demangle.h"
#include "elf/kallsyms.h"
#include "support/check.h"

/** "" where there is no symbol. */
static const char *name_at(const struct reel_symtab *table, uint64_t address, struct reel_buffer *name)
{
	uint32_t owner = table->owners.items[reel_symtab_find(&table->index, address)];
	name->size = 0;
	if (owner != REEL_NO_SYMBOL)
		reel_symtab_name(table, owner, true, name);
	return reel_buffer_string(name);
}

/** The covering symbol that starts last; of those that start together, the first. */
static uint64_t naive_origin(const struct reel_symbol *symbols, size_t count, uint64_t address)
{
	uint64_t origin = 0;
	for (size_t i = 0; i < count; i++) {
		bool is_first = true;
		for (size_t j = 0; j < i && is_first && symbols[i].start <= address && address < symbols[i].end; j++)
			is_first = symbols[j].start != symbols[i].start;
		if (is_first && symbols[i].start <= address && address < symbols[i].end)
			origin = REEL_MAX(origin, symbols[i].start);
	}
	return origin;
}

static void lookups_agree_with_a_linear_search(void **state)
{
	(void)state;
	enum { MAX_SYMBOLS = 200 };
	uint64_t seed = 1;
	for (unsigned round = 0; round < 200; round++) {
		REEL_LOCAL(reel_symtab) table = { 0 };
		struct reel_symbol symbols[MAX_SYMBOLS];
		size_t count = reel_random(&seed, MAX_SYMBOLS);
		uint64_t span = UINT64_C(16) << reel_random(&seed, 14), base = round % 2 ? UINT64_MAX - 2 * span : 1;
		for (size_t i = 0; i < count; i++) {
			uint64_t start =
				reel_random(&seed, 30) ? base + reel_random(&seed, span) : reel_random(&seed, 0) | 1;
			uint64_t size = 1 + reel_random(&seed, reel_random(&seed, 10) ? span / 16 : span);
			symbols[i] = (struct reel_symbol){ start, reel_add_saturating(start, size), .name = "f" };
			require(reel_symtab_add(&table, symbols[i]));
		}
		require(reel_symtab_finish(&table));
		for (unsigned probe = 0; probe < 400; probe++) {
			uint64_t address = probe < 2 ? -(uint64_t)probe : base + reel_random(&seed, span);
			if (count && probe % 2 && probe > 1) {
				const struct reel_symbol *near = &symbols[reel_random(&seed, count)];
				address = (probe & 2 ? near->start : near->end) - reel_random(&seed, 2);
			}
			assert_int_equal(table.origins.items[reel_symtab_find(&table.index, address)],
					 naive_origin(symbols, count, address));
		}
	}
}

static void aliases_are_chosen_by_size_binding_underscores_and_length(void **state)
{
	(void)state;
	const struct reel_symbol symbols[] = {
		{ 0x100, 0x900, "unsized", .binding = REEL_BINDING_GLOBAL, .is_unsized = true },
		{ 0x100, 0x110, "sized", .binding = REEL_BINDING_WEAK },
		{ 0x200, 0x210, "weak", .binding = REEL_BINDING_WEAK },
		{ 0x200, 0x210, "__local", .binding = REEL_BINDING_LOCAL },
		{ 0x300, 0x310, "__hidden_one", .binding = REEL_BINDING_GLOBAL },
		{ 0x300, 0x310, "open", .binding = REEL_BINDING_GLOBAL },
		{ 0x300, 0x310, "open64", .binding = REEL_BINDING_GLOBAL },
		{ 0x400, 0x410, "plain", .binding = REEL_BINDING_GLOBAL },
		{ 0x400, 0x410, "_ZN5space6longerEv", .binding = REEL_BINDING_GLOBAL },
	};
	REEL_LOCAL(reel_symtab) table = { 0 };
	REEL_LOCAL(reel_buffer) name = { 0 };
	for (size_t i = 0; i < REEL_COUNT(symbols); i++)
		require(reel_symtab_add(&table, symbols[i]));
	require(reel_symtab_finish(&table));
	assert_string_equal(name_at(&table, 0x10f, &name), "sized");
	assert_string_equal(name_at(&table, 0x110, &name), "");
	assert_string_equal(name_at(&table, 0x200, &name), "__local");
	assert_string_equal(name_at(&table, 0x300, &name), "open64");
	assert_string_equal(name_at(&table, 0x400, &name), "space::longer");
}

static void kallsyms_gives_each_module_its_own_table(void **state)
{
	(void)state;
	REEL_LOCAL(reel_kallsyms) list = { 0 };
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_text(&list.text,
			 "0000000000000000 T hidden\nffffffff81000000 T _text\nffffffff81000000 t last_alias\n"
			 "nonsense\n\nffffffff81000040 T\nffffffff81000080 r constant\nffffffff81000100 W weak\n"
			 "ffffffffc0001040 t second\t[fs]\nffffffffc0009000 t other\t[net]\n"
			 "ffffffffc0001000 t first\t[fs]");
	require(reel_kallsyms_parse(&list));
	assert_string_equal(name_at(&list.core, 0, &name), "");
	assert_string_equal(name_at(&list.core, 0xffffffff810000ff, &name), "last_alias");
	assert_string_equal(name_at(&list.core, 0xffffffff81000100, &name), "weak");
	assert_string_equal(name_at(&list.core, 0xffffffffc0001000, &name), "");
	const struct reel_module_symbols *module = reel_kallsyms_module(&list, "[fs]");
	require(module);
	assert_int_equal(module->first_code, 0xffffffffc0001000);
	assert_string_equal(name_at(&module->table, 0xffffffffc000103f, &name), "first");
	assert_string_equal(name_at(&module->table, 0xffffffffc0001040, &name), "second");
}

static void names_lose_their_parameters_and_hashes(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "_start", "_start" },
		{ "_Znonsense", "_Znonsense" },
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int> >::push_back" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
	};
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		REEL_LOCAL(reel_buffer) name = { 0 };
		reel_demangle(cases[i][0], &name);
		assert_string_equal(reel_buffer_string(&name), cases[i][1]);
	}
}

static void a_name_that_would_explode_stays_mangled(void **state)
{
	(void)state;
	// Each template argument names the one before it twice.
	REEL_LOCAL(reel_buffer) mangled = { 0 };
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_text(&mangled, "_Z1fI1pIiiE");
	for (const char *digit = "123456789ABCDEFGHIJ"; *digit; digit++)
		reel_buffer_printf(&mangled, "S0_IS%c_S%c_E", *digit, *digit);
	reel_buffer_text(&mangled, "Evv");
	reel_demangle(reel_buffer_string(&mangled), &name);
	assert_string_equal(reel_buffer_string(&name), reel_buffer_string(&mangled));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lookups_agree_with_a_linear_search),
		cmocka_unit_test(aliases_are_chosen_by_size_binding_underscores_and_length),
		cmocka_unit_test(kallsyms_gives_each_module_its_own_table),
		cmocka_unit_test(names_lose_their_parameters_and_hashes),
		cmocka_unit_test(a_name_that_would_explode_stays_mangled),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
