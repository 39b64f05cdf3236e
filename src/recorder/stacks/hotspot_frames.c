#include "recorder/stacks/hotspot_frames.h"

#include "elf/elf_symbols.h"
#include "os/blocked_thread.h"

#define WORD 8
#define ABSENT UINT64_MAX
/** The JVM uses the room of unloaded code again, so what was read about a piece of code holds only this long. */
#define BLOB_LIFETIME REEL_SECONDS(1)

enum {
	MAX_ENTRIES = 8192,
	MAX_NAME = 48,
	MAX_HEAPS = 4,
	MAX_HOPS = 4096,
	MAX_FRAME_WORDS = 1 << 16,
	CACHED_BLOBS = 2048
};

/** The offset of a member, the address of a static one, or the size of a type. */
enum fact {
	HEAPS,
	ARRAY_LENGTH,
	OLD_ARRAY_LENGTH,
	ARRAY_DATA,
	HEAP_MEMORY,
	HEAP_MAP,
	HEAP_SHIFT,
	SPACE_LOW,
	SPACE_HIGH,
	BLOB_NAME,
	BLOB_FRAME_SIZE,
	BLOB_COMPLETE,
	BLOB_CODE,
	BLOCK_SIZE,
	FLAGS,
	FLAG_COUNT,
	FLAG_NAME,
	FLAG_VALUE,
	FLAG_SIZE,
	FACTS,
};

static const struct {
	const char *type, *member;
} fact_names[FACTS] = {
	[HEAPS] = { "CodeCache", "_heaps" },
	[ARRAY_LENGTH] = { "GrowableArrayBase", "_len" },
	[OLD_ARRAY_LENGTH] = { "GenericGrowableArray", "_len" },
	[ARRAY_DATA] = { "GrowableArray<int>", "_data" },
	[HEAP_MEMORY] = { "CodeHeap", "_memory" },
	[HEAP_MAP] = { "CodeHeap", "_segmap" },
	[HEAP_SHIFT] = { "CodeHeap", "_log2_segment_size" },
	[SPACE_LOW] = { "VirtualSpace", "_low_boundary" },
	[SPACE_HIGH] = { "VirtualSpace", "_high_boundary" },
	[BLOB_NAME] = { "CodeBlob", "_name" },
	[BLOB_FRAME_SIZE] = { "CodeBlob", "_frame_size" },
	[BLOB_COMPLETE] = { "CodeBlob", "_frame_complete_offset" },
	[BLOB_CODE] = { "CodeBlob", "_code_begin" },
	[BLOCK_SIZE] = { "HeapBlock", "" },
	[FLAGS] = { "JVMFlag", "flags" },
	[FLAG_COUNT] = { "JVMFlag", "numFlags" },
	[FLAG_NAME] = { "JVMFlag", "_name" },
	[FLAG_VALUE] = { "JVMFlag", "_addr" },
	[FLAG_SIZE] = { "JVMFlag", "" },
};

/** Code lies in segments. A byte for each says how far back to go towards the start of its block; 0 is the start. */
struct heap {
	uint64_t low, high, map;
	uint32_t shift;
};

enum blob_kind { UNKNOWN, SIZED, INTERPRETER, STUB };

struct blob {
	uint64_t segment, read_at; // The address of the segment that it is cached for.
	uint64_t complete;	   // The frame is built from this address on.
	uint32_t frame_size;	   // With the return address.
	enum blob_kind kind;
};

struct reel_hotspot {
	uint32_t pid;
	uint64_t facts[FACTS];
	struct heap heaps[MAX_HEAPS];
	struct blob blobs[CACHED_BLOBS];
	struct reel_cfi_rule *rule; // Owned; has room for three registers.
};

static bool read_bytes(const struct reel_hotspot *jvm, uint64_t address, void *bytes, size_t size)
{
	return reel_thread_memory_read(jvm->pid, address, bytes, size) == size;
}

/* The readers below give 0 or "" for what cannot be read. */

static uint64_t read_word(const struct reel_hotspot *jvm, uint64_t address)
{
	uint64_t word;
	return read_bytes(jvm, address, &word, sizeof word) ? word : 0;
}

static int32_t read_int(const struct reel_hotspot *jvm, uint64_t address)
{
	int32_t number;
	return read_bytes(jvm, address, &number, sizeof number) ? number : 0;
}

static const char *read_name(const struct reel_hotspot *jvm, uint64_t pointer, char name[MAX_NAME])
{
	name[reel_thread_memory_read(jvm->pid, read_word(jvm, pointer), name, MAX_NAME - 1)] = 0;
	return name;
}

/* The JVM's description of itself */

enum export {
	STRUCTS,
	TYPE_AT,
	MEMBER_AT,
	OFFSET_AT,
	ADDRESS_AT,
	STRIDE,
	TYPES,
	NAME_AT,
	SIZE_AT,
	TYPE_STRIDE,
	EXPORTS
};

static void read_exports(const struct reel_hotspot *jvm, const struct reel_elf *libjvm, uint64_t bias,
			 uint64_t values[EXPORTS])
{
	static const char prefix[] = "gHotSpotVM";
	static const char *const names[EXPORTS] = {
		"Structs",
		"StructEntryTypeNameOffset",
		"StructEntryFieldNameOffset",
		"StructEntryOffsetOffset",
		"StructEntryAddressOffset",
		"StructEntryArrayStride",
		"Types",
		"TypeEntryTypeNameOffset",
		"TypeEntrySizeOffset",
		"TypeEntryArrayStride",
	};
	struct reel_elf_table table = reel_elf_table_open(libjvm, reel_elf_section_of_type(libjvm, SHT_DYNSYM, NULL));
	for (size_t i = 0; i < table.count; i++) {
		GElf_Sym symbol;
		const char *name = reel_elf_table_get(&table, i, &symbol);
		for (size_t which = 0; name && !strncmp(name, prefix, strlen(prefix)) && which < EXPORTS; which++)
			if (!strcmp(name + strlen(prefix), names[which]))
				values[which] = read_word(jvm, symbol.st_value + bias);
	}
}

static void read_facts(struct reel_hotspot *jvm, const uint64_t exports[EXPORTS])
{
	char type[MAX_NAME], member[MAX_NAME];
	memset(jvm->facts, 0xff, sizeof jvm->facts);
	uint64_t entry = exports[STRUCTS];
	for (size_t i = 0; i < MAX_ENTRIES && *read_name(jvm, entry + exports[TYPE_AT], type); i++) {
		for (size_t fact = 0; fact < FACTS; fact++)
			if (*fact_names[fact].member && !strcmp(type, fact_names[fact].type) &&
			    !strcmp(read_name(jvm, entry + exports[MEMBER_AT], member), fact_names[fact].member))
				jvm->facts[fact] = read_word(jvm, entry + exports[ADDRESS_AT]) ?:
							   read_word(jvm, entry + exports[OFFSET_AT]);
		entry += exports[STRIDE];
	}
	entry = exports[TYPES];
	for (size_t i = 0; i < MAX_ENTRIES && *read_name(jvm, entry + exports[NAME_AT], type); i++) {
		for (size_t fact = 0; fact < FACTS; fact++)
			if (!*fact_names[fact].member && !strcmp(type, fact_names[fact].type))
				jvm->facts[fact] = read_word(jvm, entry + exports[SIZE_AT]);
		entry += exports[TYPE_STRIDE];
	}
	jvm->facts[ARRAY_LENGTH] = jvm->facts[OLD_ARRAY_LENGTH] =
		REEL_MIN(jvm->facts[ARRAY_LENGTH], jvm->facts[OLD_ARRAY_LENGTH]);
}

static bool has_facts(const struct reel_hotspot *jvm, enum fact first, enum fact last)
{
	for (enum fact fact = first; fact <= last; fact++)
		if (jvm->facts[fact] == ABSENT)
			return false;
	return true;
}

/** False too if that cannot be told. */
static bool omits_frame_pointers(const struct reel_hotspot *jvm)
{
	const uint64_t *facts = jvm->facts;
	if (!has_facts(jvm, FLAGS, FLAG_SIZE))
		return false;
	uint64_t flag = read_word(jvm, facts[FLAGS]), count = read_word(jvm, facts[FLAG_COUNT]);
	char name[MAX_NAME];
	uint8_t is_set;
	for (size_t i = 0; i < REEL_MIN(count, MAX_ENTRIES); i++, flag += facts[FLAG_SIZE])
		if (!strcmp(read_name(jvm, flag + facts[FLAG_NAME], name), "PreserveFramePointer"))
			return read_bytes(jvm, read_word(jvm, flag + facts[FLAG_VALUE]), &is_set, 1) && !is_set;
	return false;
}

static void read_heaps(struct reel_hotspot *jvm)
{
	const uint64_t *facts = jvm->facts;
	uint64_t array = read_word(jvm, facts[HEAPS]), items = read_word(jvm, array + facts[ARRAY_DATA]);
	uint32_t count = read_int(jvm, array + facts[ARRAY_LENGTH]);
	for (size_t i = 0; i < REEL_MIN(count, MAX_HEAPS); i++) {
		uint64_t heap = read_word(jvm, items + i * WORD);
		jvm->heaps[i] = (struct heap){
			.low = read_word(jvm, heap + facts[HEAP_MEMORY] + facts[SPACE_LOW]),
			.high = read_word(jvm, heap + facts[HEAP_MEMORY] + facts[SPACE_HIGH]),
			.map = read_word(jvm, heap + facts[HEAP_MAP] + facts[SPACE_LOW]),
			.shift = read_int(jvm, heap + facts[HEAP_SHIFT]) & 31,
		};
	}
}

struct reel_hotspot *reel_hotspot_new(uint32_t pid, const struct reel_elf *libjvm, uint64_t bias)
{
	struct reel_hotspot *jvm = libjvm->header.e_machine == EM_X86_64 ? calloc(1, sizeof *jvm) : NULL;
	if (!jvm)
		return NULL;
	jvm->pid = pid;
	jvm->rule = malloc(sizeof *jvm->rule + 3 * sizeof(struct reel_saved_register));
	uint64_t exports[EXPORTS] = { 0 };
	read_exports(jvm, libjvm, bias, exports);
	read_facts(jvm, exports);
	if (!jvm->rule || !omits_frame_pointers(jvm)) {
		reel_hotspot_free(jvm);
		return NULL;
	}
	// Without the heaps, stacks end at its generated code.
	if (has_facts(jvm, HEAPS, BLOCK_SIZE))
		read_heaps(jvm);
	return jvm;
}

void reel_hotspot_free(struct reel_hotspot *jvm)
{
	if (jvm)
		free(jvm->rule);
	free(jvm);
}

/* Code */

/** The address of the header of the code in a segment; 0 if there is none, or the process has gone. */
static uint64_t find_header(const struct reel_hotspot *jvm, const struct heap *heap, uint64_t segment)
{
	enum { FREE = 0xff };
	uint8_t back;
	for (size_t hops = 0; hops < MAX_HOPS; hops++, segment -= back) {
		if (!read_bytes(jvm, heap->map + segment, &back, 1) || back == FREE || back > segment)
			return 0;
		if (!back)
			return heap->low + (segment << heap->shift) + jvm->facts[BLOCK_SIZE];
	}
	return 0;
}

static void read_blob(const struct reel_hotspot *jvm, uint64_t header, struct blob *blob)
{
	const uint64_t *facts = jvm->facts;
	int32_t words = read_int(jvm, header + facts[BLOB_FRAME_SIZE]);
	if (words > 0 && words < MAX_FRAME_WORDS) {
		blob->kind = SIZED;
		blob->frame_size = words * WORD;
		blob->complete =
			read_word(jvm, header + facts[BLOB_CODE]) + read_int(jvm, header + facts[BLOB_COMPLETE]);
		return;
	}
	char name[MAX_NAME];
	read_name(jvm, header + facts[BLOB_NAME], name);
	blob->kind = !strcmp(name, "Interpreter") ? INTERPRETER : *name ? STUB : UNKNOWN;
}

/** What was read last stands in once the process has gone. */
static struct blob blob_at(struct reel_hotspot *jvm, const struct heap *heap, uint64_t address, uint64_t now)
{
	uint64_t segment = (address - heap->low) >> heap->shift, start = heap->low + (segment << heap->shift);
	struct blob *blob = &jvm->blobs[(start >> heap->shift) % CACHED_BLOBS];
	if (blob->segment == start && now - blob->read_at < BLOB_LIFETIME)
		return *blob;
	uint64_t header = find_header(jvm, heap, segment);
	if (header) {
		*blob = (struct blob){ .segment = start, .read_at = now };
		read_blob(jvm, header, blob);
	}
	return blob->segment == start ? *blob : (struct blob){ .kind = UNKNOWN };
}

/** How much of a compiled method's frame is on the stack at an instruction, and whether rbp has been saved there. */
static uint32_t size_so_far(const struct reel_hotspot *jvm, const struct blob *blob, uint64_t address, bool *has_saved)
{
	uint8_t around[8] = { 0 };
	const uint8_t *next = around + 1;
	read_bytes(jvm, address - 1, around, sizeof around);
	*has_saved = false;
	if (address < blob->complete) {
		// A compiled method starts with `push %rbp; sub $N,%rsp`, or `sub $N,%rsp; mov %rbp,N-8(%rsp)`.
		if (!memcmp(next, "\x48\x89\x6c\x24", 4) || !memcmp(next, "\x48\x89\xac\x24", 4))
			return blob->frame_size;
		return around[0] == 0x55 && next[0] == 0x48 ? 2 * WORD : WORD;
	}
	// The method ends with `add $N,%rsp; pop %rbp`, a poll for safepoints (`cmp; ja`, or `test`), and `ret`.
	bool has_left = next[0] == 0xc3 || !memcmp(next, "\x49\x3b\xa7", 3) ||
			(!memcmp(next, "\x0f\x87", 2) && next[6] == 0xc3) || !memcmp(next, "\x41\x85\x02\xc3", 4);
	*has_saved = !has_left;
	return has_left ? WORD : next[0] == 0x5d ? 2 * WORD : blob->frame_size;
}

struct reel_unwind_step reel_hotspot_step(struct reel_hotspot *jvm, uint64_t address, bool is_exact, uint64_t now)
{
	const struct reel_architecture *x86 = reel_architecture_of_machine(EM_X86_64);
	const struct heap *heap = jvm->heaps;
	while (heap < jvm->heaps + MAX_HEAPS && (address < heap->low || address >= heap->high))
		heap++;
	struct blob blob =
		heap < jvm->heaps + MAX_HEAPS ? blob_at(jvm, heap, address, now) : (struct blob){ .kind = UNKNOWN };
	if (blob.kind == UNKNOWN)
		return (struct reel_unwind_step){ .kind = REEL_STEP_UNKNOWN };
	// Stubs and adapters keep a frame pointer, or have no frame.
	if (blob.kind == STUB)
		return (struct reel_unwind_step){ .kind = REEL_STEP_GENERATED, .is_handwritten = true };
	struct reel_cfi_rule *rule = jvm->rule;
	if (blob.kind == INTERPRETER) {
		// It extends its caller's frame for its own locals, and keeps the caller's stack pointer below its
		// record.
		*rule = (struct reel_cfi_rule){ x86->frame_register, 2 * WORD, .record_offset = -2 * WORD, .count = 3 };
	} else {
		bool has_saved = true;
		uint32_t size = is_exact ? size_so_far(jvm, &blob, address, &has_saved) : blob.frame_size;
		*rule = (struct reel_cfi_rule){ x86->stack_register, (int32_t)size, .count = 1 + has_saved };
	}
	rule->return_register = x86->return_register;
	rule->saved[0] = (struct reel_saved_register){ x86->return_register, .offset = -WORD };
	rule->saved[1] = (struct reel_saved_register){ x86->frame_register, .offset = -2 * WORD };
	rule->saved[2] = (struct reel_saved_register){ x86->stack_register, .offset = -3 * WORD };
	return (struct reel_unwind_step){ .rule = rule,
					  .kind = REEL_STEP_RULE,
					  .may_have_pushed = is_exact && blob.kind == SIZED };
}
