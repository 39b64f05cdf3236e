#include "symbols/jit_export.h"

#include <elf.h>
#include <xxhash.h>

#include "symbols/resolver_cache.h"

#define DUMP_MACHINE_AT 12

bool reel_jit_export_find(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, const struct reel_frame *frame,
			  struct reel_jit_function *function)
{
	if (!frame->function->is_known || frame->function->is_kernel || !frame->mapping)
		return false;
	uint64_t inside = frame->ip - (frame->offset > 0); // A return address can lie just past its function.
	struct reel_space *space = reel_thread_space(resolver, tasks, record);
	const struct reel_jit *jit = reel_space_find(resolver, space, record, inside)->object->jit;
	bool is_ambiguous;
	const struct reel_jit_code *code = jit ? reel_jit_find(jit, frame->ip, record->key.time, &is_ambiguous) : NULL;
	if (jit && (!code || code->function != frame->function))
		code = reel_jit_find(jit, inside, record->key.time, &is_ambiguous);
	if (!code || (uintptr_t)code->name - (uintptr_t)jit->dump.data >= jit->dump.size)
		return false;
	// In a dump, the code follows the name and its terminator.
	const uint8_t *name = (const uint8_t *)code->name, *bytes = name + code->name_length + 1;
	uint64_t size = code->end - code->start;
	bool has_code = size <= (uint64_t)(jit->dump.data + jit->dump.size - bytes);
	bool swap = (jit->dump.data[0] == 'J') != REEL_HOST_BIG_ENDIAN;
	*function = (struct reel_jit_function){
		.identity = code,
		.start = code->start,
		.end = code->end,
		.name = { name, code->name_length },
		.code = { bytes, has_code ? size : 0 },
		.machine = (uint16_t)reel_load32(jit->dump.data + DUMP_MACHINE_AT, swap),
	};
	return true;
}

struct id_note {
	Elf64_Nhdr header;
	char owner[sizeof ELF_NOTE_GNU];
	XXH128_canonical_t id;
};

static struct id_note make_note(const struct reel_jit_function *function)
{
	struct id_note note = { { sizeof note.owner, sizeof note.id, NT_GNU_BUILD_ID }, ELF_NOTE_GNU, { { 0 } } };
	uint64_t seed = XXH3_64bits_withSeed(function->name.data, function->name.size, function->end - function->start);
	XXH128_canonicalFromHash(&note.id, XXH3_128bits_withSeed(function->code.data, function->code.size, seed));
	return note;
}

/* The file holds, in this order: its headers, the build id, the code, the symbols, the section headers and all names.
 */
struct reel_build_id reel_jit_export_elf(const struct reel_jit_function *function, struct reel_buffer *out)
{
	enum { TEXT = 1, SYMBOLS, NAMES, NOTE, SECTIONS };
	static const char names[] = "\0.text\0.symtab\0.strtab\0.note.gnu.build-id";
	const struct id_note note = make_note(function);
	const uint64_t note_at = REEL_JIT_ELF_OFFSET - sizeof note;
	const uint64_t text_at = REEL_JIT_ELF_OFFSET, size = function->end - function->start;
	const Elf64_Sym symbols[] = { { 0 },
				      { .st_name = sizeof names,
					.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					.st_shndx = TEXT,
					.st_value = text_at,
					.st_size = size } };
	const uint64_t symbols_at = text_at + (function->code.size + 7) / 8 * 8,
		       sections_at = symbols_at + sizeof symbols;
	const Elf64_Shdr sections[SECTIONS] = {
		[TEXT] = { .sh_name = sizeof "",
			   .sh_type = function->code.size ? SHT_PROGBITS : SHT_NOBITS,
			   .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
			   .sh_addr = text_at,
			   .sh_offset = text_at,
			   .sh_size = size },
		[SYMBOLS] = { .sh_name = sizeof "\0.text",
			      .sh_type = SHT_SYMTAB,
			      .sh_offset = symbols_at,
			      .sh_size = sizeof symbols,
			      .sh_link = NAMES,
			      .sh_info = 1,
			      .sh_entsize = sizeof *symbols },
		[NAMES] = { .sh_name = sizeof "\0.text\0.symtab",
			    .sh_type = SHT_STRTAB,
			    .sh_offset = sections_at + SECTIONS * sizeof(Elf64_Shdr),
			    .sh_size = sizeof names + function->name.size + 1 },
		[NOTE] = { .sh_name = sizeof "\0.text\0.symtab\0.strtab",
			   .sh_type = SHT_NOTE,
			   .sh_flags = SHF_ALLOC,
			   .sh_addr = note_at,
			   .sh_offset = note_at,
			   .sh_size = sizeof note,
			   .sh_addralign = 4 },
	};
	const Elf64_Phdr segments[] = { { .p_type = PT_LOAD,
					  .p_flags = PF_R | PF_X,
					  .p_filesz = text_at + function->code.size,
					  .p_memsz = text_at + size,
					  .p_align = 1 },
					{ .p_type = PT_NOTE,
					  .p_flags = PF_R,
					  .p_offset = note_at,
					  .p_vaddr = note_at,
					  .p_filesz = sizeof note,
					  .p_memsz = sizeof note,
					  .p_align = 4 } };
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
			     REEL_HOST_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = function->machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_shoff = sections_at,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof *segments,
		.e_phnum = REEL_COUNT(segments),
		.e_shentsize = sizeof *sections,
		.e_shnum = SECTIONS,
		.e_shstrndx = NAMES,
	};
	reel_buffer_add(out, &header, sizeof header);
	reel_buffer_add(out, segments, sizeof segments);
	reel_buffer_fill(out, 0, note_at - sizeof header - sizeof segments);
	reel_buffer_add(out, &note, sizeof note);
	reel_buffer_add(out, function->code.data, function->code.size);
	reel_buffer_fill(out, 0, symbols_at - text_at - function->code.size);
	reel_buffer_add(out, symbols, sizeof symbols);
	reel_buffer_add(out, sections, sizeof sections);
	reel_buffer_add(out, names, sizeof names);
	reel_buffer_add(out, function->name.data, function->name.size);
	reel_buffer_char(out, 0);
	struct reel_build_id id = { .size = sizeof note.id };
	memcpy(id.bytes, &note.id, sizeof note.id);
	return id;
}
