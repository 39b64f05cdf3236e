/*
 * Registers, a frame-pointer chain and stack bytes, walked through the code of this very process. The input is words.
 * One whose top byte is 1 stands for an address in the code, and 2 for one on the stack, so that walks get far.
 */
#include <assert.h>
#include <fcntl.h>
#include <link.h>

#include <unistd.h>

#include "fuzz.h"
#include "recorder/stacks/unwinder.h"
#include "waits/frame_pointer.h"

#define STACK_START UINT64_C(0x7ffd00000000)
#define GENERATED_START UINT64_C(0x100000000000)

enum { REGISTERS = 33, CHAIN = 15, MAX_WORDS = 8192, MAX_RANGES = 32 };

static struct reel_table images;
static struct reel_maps *maps;
static struct reel_mapping ranges[MAX_RANGES];
static size_t range_count;

static void add_range(const char *path, const struct reel_file_identity *identity, struct reel_mapping mapping)
{
	mapping.image = reel_image_get(&images, REEL_IMAGE_USER, path, identity);
	if (range_count < MAX_RANGES && mapping.image && reel_maps_assign(&maps, &mapping))
		ranges[range_count++] = mapping;
}

static int add_object(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size, (void)context;
	const char *path = *object->dlpi_name == '/' ? object->dlpi_name :
			   *object->dlpi_name	     ? "[vdso]" :
						       "/proc/self/exe";
	struct reel_file_identity identity = { 0 };
	REEL_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0)
		reel_build_id_from_file(fd, &identity.build_id);
	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
		uint64_t start = object->dlpi_addr + part->p_vaddr;
		if (part->p_type == PT_LOAD && part->p_flags & PF_X)
			add_range(path, &identity,
				  (struct reel_mapping){
					  .start = start, .end = start + part->p_memsz, .offset = part->p_offset });
	}
	return 0;
}

static uint64_t place(uint64_t word)
{
	const struct reel_mapping *range = &ranges[(word >> 48 & 0xff) % range_count];
	return word >> 56 == 1 ? range->start + (uint32_t)word % (range->end - range->start) :
	       word >> 56 == 2 ? STACK_START + (int16_t)word :
				 word;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct reel_unwinder *unwinder;
	if (!unwinder) {
		REEL_AUTO(reel_meta) meta = reel_meta_new(false);
		unwinder = reel_unwinder_new(meta, NULL);
		add_range("//anon", &(struct reel_file_identity){ 0 },
			  (struct reel_mapping){ .start = GENERATED_START, .end = GENERATED_START + 4096 });
		dl_iterate_phdr(add_object, NULL);
	}
	size_t count = REEL_MIN(size / sizeof(uint64_t), MAX_WORDS);
	if (count <= REGISTERS + CHAIN)
		return 0;
	REEL_AUTO_FREE uint64_t *words = malloc(count * sizeof *words);
	for (size_t i = 0; i < count; i++)
		words[i] = place(reel_load64(data + i * sizeof *words, false));
	struct reel_user_state state = {
		.register_mask = size & 1 ? 0 : (UINT64_C(1) << REGISTERS) - 1,
		.registers = { size & 2 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
			       { (const uint8_t *)words, size & 1 ? 0 : REGISTERS, false } },
		.pc = words[0],
		.sp = words[1],
		.fp = words[2],
		.fp_chain = { (const uint8_t *)(words + REGISTERS), CHAIN, false },
		.stack = { (const uint8_t *)(words + REGISTERS + CHAIN), (count - REGISTERS - CHAIN) * sizeof *words },
	};
	REEL_LOCAL(reel_walk) walk = { 0 };
	reel_unwinder_walk(unwinder, getpid(), maps, &state, &walk);
	if (walk.lacks_frame_pointer && !state.register_mask)
		reel_frame_pointer_recover(&(struct reel_blocked_code){ unwinder, getpid(), getpid(), maps }, &state,
					   &walk);
	assert(walk.frames.count <= REEL_MAX_FRAMES && (walk.frames.count || !walk.is_whole));
	// No caller is kept that lies outside the code.
	for (size_t i = 1; i < walk.frames.count; i++)
		assert(reel_maps_find(maps, walk.frames.items[i].ip - 1));
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_unwinder_function(unwinder, getpid(), maps, words[0], &name);
	return 0;
}
