#include "elf/parameters.h"

#include <dwarf.h>
#include <linux/btf.h>

#define MAX_PARAMETERS 64
#define MAX_TYPE_DEPTH 32
#define LARGEST_RESULT_IN_REGISTERS 16

static const char no_integer[] = "is neither an integer nor a pointer";
static const char no_place[] = "has no known place at the function's entry";

static struct reel_error *add(struct reel_parameters *parameters, const char *name, struct reel_parameter parameter)
{
	if (!parameter.type.size)
		parameter.problem = no_integer;
	REEL_TRY_ALLOC(parameter.name = reel_arena_string(&parameters->names, name, strlen(name)));
	REEL_TRY_ALLOC(reel_vec_push(&parameters->list, parameter));
	return NULL;
}

const struct reel_parameter *reel_parameter_named(const struct reel_parameters *parameters, const char *name)
{
	REEL_EACH(parameter, &parameters->list)
		if (!strcmp(parameter->name, name))
			return parameter;
	return NULL;
}

void reel_parameters_release(struct reel_parameters *parameters)
{
	reel_vec_release(&parameters->list);
	reel_arena_release(&parameters->names);
}

static struct reel_value_type integer(uint64_t size, bool is_signed)
{
	bool fits = size == 1 || size == 2 || size == 4 || size == 8;
	return (struct reel_value_type){ .size = fits ? (uint8_t)size : 0, .is_signed = is_signed };
}

/* DWARF */

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? 0 : value;
}

/** The type of a DIE, without typedefs and qualifiers. False for void. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

static struct reel_value_type classify(Dwarf_Die *type)
{
	Dwarf_Die inner;
	int tag = dwarf_tag(type);
	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
		const char *name = tag == DW_TAG_pointer_type && type_of(type, &inner) ? dwarf_diename(&inner) : NULL;
		return (struct reel_value_type){ sizeof(uint64_t), false, true, name && !strcmp(name, "char") };
	}
	Dwarf_Word encoding =
		number_of(tag == DW_TAG_enumeration_type && type_of(type, &inner) ? &inner : type, DW_AT_encoding);
	if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) || encoding == DW_ATE_float ||
	    encoding == DW_ATE_complex_float)
		return (struct reel_value_type){ 0 };
	return integer(number_of(type, DW_AT_byte_size), encoding == DW_ATE_signed || encoding == DW_ATE_signed_char);
}

struct dwarf_search {
	uint64_t address;
	Dwarf_Die unit, function;
	bool is_found;
};

static int check_function(Dwarf_Die *function, void *context)
{
	struct dwarf_search *search = context;
	search->is_found = dwarf_haspc(function, search->address) > 0;
	search->function = *function;
	return search->is_found ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/** Goes through the units, as clang writes no table of their addresses. */
static bool find_function(Dwarf *dwarf, struct dwarf_search *search)
{
	for (Dwarf_CU *unit = NULL;
	     !search->is_found && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &search->unit, NULL);)
		if (dwarf_haspc(&search->unit, search->address) > 0)
			dwarf_getfuncs(&search->unit, check_function, search, 0);
	return search->is_found;
}

/** An optimised function lists its parameters in an abstract copy, and gives their places in the one with code. */
static bool find_concrete(Dwarf_Die *function, Dwarf_Die *declared, Dwarf_Die *concrete)
{
	for (int end = dwarf_child(function, concrete); !end; end = dwarf_siblingof(concrete, concrete)) {
		Dwarf_Attribute attribute;
		Dwarf_Die origin;
		if (concrete->addr == declared->addr ||
		    (dwarf_formref_die(dwarf_attr(concrete, DW_AT_abstract_origin, &attribute), &origin) &&
		     origin.addr == declared->addr))
			return true;
	}
	return false;
}

/**
 * A single place for the whole function holds only after the prologue, which may have moved the value there. The
 * calling convention then knows better, and `position` is kept.
 */
static void locate(struct dwarf_search *search, Dwarf_Die *declared, struct reel_parameter *parameter)
{
	Dwarf_Die concrete;
	Dwarf_Attribute attribute;
	Dwarf_Op *place;
	size_t length;
	bool is_external = dwarf_hasattr_integrate(&search->function, DW_AT_external);
	if (!find_concrete(&search->function, declared, &concrete) ||
	    !dwarf_attr(&concrete, DW_AT_location, &attribute) ||
	    dwarf_getlocation_addr(&attribute, search->address, &place, &length, 1) != 1 || !length) {
		parameter->position = is_external ? parameter->position : 0;
		return;
	}
	bool is_single = dwarf_whatform(&attribute) == DW_FORM_exprloc || dwarf_whatform(&attribute) == DW_FORM_block1;
	bool is_register = length == 1 && place->atom >= DW_OP_reg0 && place->atom <= DW_OP_reg31;
	if (is_register && (!is_single || !parameter->position))
		parameter->dwarf_register = place->atom - DW_OP_reg0;
	else if (!is_external && place[length - 1].atom == DW_OP_stack_value)
		parameter->position = 0;
}

/** The position of the first parameter; 0 if the calling convention does not tell, or the function does not keep it. */
static unsigned first_position(const struct reel_code *code, struct dwarf_search *search)
{
	struct reel_code_range range;
	Dwarf_Die result;
	int language = dwarf_srclang(&search->unit);
	bool is_c =
		language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
	if (language == DW_LANG_Go || language == DW_LANG_Rust ||
	    number_of(&search->function, DW_AT_calling_convention) > DW_CC_normal ||
	    (reel_code_range_at(code, search->address, &range) && strchr(range.name, '.')))
		return 0;
	if (code->file->header.e_machine != EM_X86_64 || !type_of(&search->function, &result) ||
	    classify(&result).size || dwarf_tag(&result) == DW_TAG_base_type)
		return 1;
	// A large result goes where a hidden first argument points. In C++ a small one may too.
	return number_of(&result, DW_AT_byte_size) > LARGEST_RESULT_IN_REGISTERS ? 2 : is_c;
}

struct reel_error *reel_parameters_from_dwarf(const struct reel_code *code, Dwarf *dwarf, uint64_t function,
					      struct reel_parameters *parameters)
{
	struct dwarf_search search = { .address = function };
	if (!dwarf || !find_function(dwarf, &search))
		return NULL;
	parameters->is_described = true;
	Dwarf_Attribute attribute;
	Dwarf_Die declared = search.function, child, type;
	dwarf_formref_die(dwarf_attr(&search.function, DW_AT_abstract_origin, &attribute), &declared);
	unsigned position = first_position(code, &search);
	for (int end = dwarf_child(&declared, &child); !end && parameters->list.count < MAX_PARAMETERS;
	     end = dwarf_siblingof(&child, &child)) {
		// Go lists its results among the parameters, as ~r0 and so on.
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || !type_of(&child, &type) ||
		    (dwarf_diename(&child) && *dwarf_diename(&child) == '~'))
			continue;
		struct reel_parameter parameter = { .type = classify(&type),
						    .position = position,
						    .dwarf_register = -1 };
		// A float takes no integer register. How many a struct takes depends on its members.
		if (parameter.type.size)
			position += position != 0;
		else if (number_of(&type, DW_AT_encoding) != DW_ATE_float)
			position = 0;
		locate(&search, &child, &parameter);
		parameter.problem = parameter.position || parameter.dwarf_register >= 0 ? NULL : no_place;
		if (dwarf_diename(&child))
			REEL_TRY(add(parameters, dwarf_diename(&child), parameter));
	}
	if (!type_of(&search.function, &type))
		return NULL;
	return add(parameters, REEL_RESULT_NAME,
		   (struct reel_parameter){ .type = classify(&type), .dwarf_register = -1 });
}

/* BTF. It describes the running kernel, so it is in our byte order. */

#define BTF_DECL_TAG 17 // These three are missing from older headers.
#define BTF_TYPE_TAG 18
#define BTF_ENUM64 19

struct btf_entry {
	const char *name; // Borrowed.
	uint32_t kind, count, size_or_type;
	struct reel_bytes members;
};

struct btf_table {
	REEL_VEC(struct btf_entry) entries; // By id. 0 is void.
	struct reel_bytes strings;
};

static void btf_table_release(struct btf_table *table)
{
	reel_vec_release(&table->entries);
}

static const char *btf_name(const struct btf_table *table, uint32_t offset)
{
	struct reel_cursor cursor = reel_cursor_make(table->strings.data, table->strings.size, false);
	reel_cursor_bytes(&cursor, offset);
	return reel_cursor_string(&cursor);
}

static size_t btf_members_size(uint32_t kind, size_t count)
{
	if (kind == BTF_KIND_INT || kind == BTF_KIND_VAR || kind == BTF_DECL_TAG)
		return sizeof(uint32_t);
	if (kind == BTF_KIND_ARRAY)
		return sizeof(struct btf_array);
	if (kind == BTF_KIND_ENUM || kind == BTF_KIND_FUNC_PROTO)
		return count * 2 * sizeof(uint32_t);
	bool has_triples =
		kind == BTF_KIND_STRUCT || kind == BTF_KIND_UNION || kind == BTF_KIND_DATASEC || kind == BTF_ENUM64;
	return has_triples ? count * 3 * sizeof(uint32_t) : 0;
}

static struct reel_bytes btf_section(struct reel_bytes btf, uint64_t offset, uint32_t size)
{
	struct reel_cursor cursor = reel_cursor_make(btf.data, btf.size, false);
	reel_cursor_bytes(&cursor, offset);
	return reel_cursor_bytes(&cursor, size);
}

static struct reel_error *btf_read(struct reel_bytes btf, struct btf_table *table)
{
	struct btf_header header = { 0 };
	if (btf.size >= sizeof header)
		memcpy(&header, btf.data, sizeof header);
	REEL_TRY_ALLOC(reel_vec_push(&table->entries, (struct btf_entry){ .name = "" }));
	if (header.magic != BTF_MAGIC)
		return NULL;
	table->strings = btf_section(btf, (uint64_t)header.hdr_len + header.str_off, header.str_len);
	struct reel_bytes types = btf_section(btf, (uint64_t)header.hdr_len + header.type_off, header.type_len);
	for (struct reel_cursor cursor = reel_cursor_make(types.data, types.size, false);;) {
		struct btf_entry entry = { .name = btf_name(table, reel_cursor_u32(&cursor)) };
		uint32_t info = reel_cursor_u32(&cursor);
		entry.kind = info >> 24 & 0x1f;
		entry.count = BTF_INFO_VLEN(info);
		entry.size_or_type = reel_cursor_u32(&cursor);
		entry.members = reel_cursor_bytes(&cursor, btf_members_size(entry.kind, entry.count));
		if (cursor.failed || entry.kind > BTF_ENUM64)
			return NULL;
		REEL_TRY_ALLOC(reel_vec_push(&table->entries, entry));
	}
}

/** Without typedefs and qualifiers. */
static const struct btf_entry *btf_peel(const struct btf_table *table, uint32_t id)
{
	for (int depth = 0; depth < MAX_TYPE_DEPTH && id < table->entries.count; depth++) {
		const struct btf_entry *entry = &table->entries.items[id];
		if ((entry->kind < BTF_KIND_TYPEDEF || entry->kind > BTF_KIND_RESTRICT) && entry->kind != BTF_TYPE_TAG)
			return entry;
		id = entry->size_or_type;
	}
	return &table->entries.items[0];
}

static struct reel_value_type btf_classify(const struct btf_table *table, const struct btf_entry *type)
{
	if (type->kind == BTF_KIND_PTR)
		return (struct reel_value_type){ sizeof(long), false, true,
						 !strcmp(btf_peel(table, type->size_or_type)->name, "char") };
	if (type->kind == BTF_KIND_INT)
		return integer(type->size_or_type,
			       BTF_INT_ENCODING(reel_load32(type->members.data, false)) & BTF_INT_SIGNED);
	return integer(type->kind == BTF_KIND_ENUM || type->kind == BTF_ENUM64 ? type->size_or_type : 0, true);
}

struct reel_error *reel_parameters_from_btf(struct reel_bytes btf, const char *function,
					    struct reel_parameters *parameters)
{
	REEL_LOCAL(btf_table) table = { 0 };
	REEL_TRY(btf_read(btf, &table));
	const struct btf_entry *prototype = NULL;
	REEL_EACH(entry, &table.entries)
		if (entry->kind == BTF_KIND_FUNC && !strcmp(entry->name, function))
			prototype = btf_peel(&table, entry->size_or_type);
	if (!prototype || prototype->kind != BTF_KIND_FUNC_PROTO)
		return NULL;
	parameters->is_described = true;
	struct reel_cursor cursor = reel_cursor_make(prototype->members.data, prototype->members.size, false);
	for (unsigned i = 0, position = 1; i < REEL_MIN(prototype->count, MAX_PARAMETERS); i++) {
		const char *name = btf_name(&table, reel_cursor_u32(&cursor));
		const struct btf_entry *type = btf_peel(&table, reel_cursor_u32(&cursor));
		struct reel_parameter parameter = { NULL, btf_classify(&table, type), position, -1,
						    position ? NULL : no_place };
		bool takes_one_register = parameter.type.size || type->size_or_type <= sizeof(long);
		position = position && takes_one_register ? position + 1 : 0;
		if (*name)
			REEL_TRY(add(parameters, name, parameter));
	}
	const struct btf_entry *result = btf_peel(&table, prototype->size_or_type);
	if (!result->kind)
		return NULL;
	return add(parameters, REEL_RESULT_NAME,
		   (struct reel_parameter){ .type = btf_classify(&table, result), .dwarf_register = -1 });
}
