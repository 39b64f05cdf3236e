#include "text/sample_text.h"

#include "format/features.h"

#define BYTES_PER_LINE 16

/* Branches */

/** The flags are C bit-fields, which a big-endian compiler lays out from the top. */
static unsigned branch_field(struct reel_words branches, uint64_t flags, unsigned first, unsigned width)
{
	bool is_big_endian = branches.swap != REEL_HOST_BIG_ENDIAN;
	return (unsigned)(flags >> (is_big_endian ? 64 - first - width : first)) & ((1U << width) - 1);
}

struct reel_branch reel_branch_at(struct reel_words branches, size_t index)
{
	enum { EXTENDED = 15 };
	static const char *const kinds[EXTENDED] = { "",	 "COND", "UNCOND",  "IND",    "CALL",
						     "IND_CALL", "RET",	 "SYSCALL", "SYSRET", "COND_CALL",
						     "COND_RET", "ERET", "IRQ",	    "SERROR", "NO_TX" };
	static const char *const extended_kinds[] = { "FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1",
						      "ARCH_2",	    "ARCH_3",	  "ARCH_4",	"ARCH_5" };
	uint64_t flags = reel_words_at(branches, 3 * index + 2);
	unsigned kind = branch_field(branches, flags, 20, 4), extended = branch_field(branches, flags, 26, 4);
	return (struct reel_branch){
		.from = reel_words_at(branches, 3 * index),
		.to = reel_words_at(branches, 3 * index + 1),
		.is_mispredicted = branch_field(branches, flags, 0, 1),
		.is_predicted = branch_field(branches, flags, 1, 1),
		.is_in_transaction = branch_field(branches, flags, 2, 1),
		.is_abort = branch_field(branches, flags, 3, 1),
		.cycles = branch_field(branches, flags, 4, 16),
		.kind = kind < EXTENDED			      ? kinds[kind] :
			extended < REEL_COUNT(extended_kinds) ? extended_kinds[extended] :
								"",
		.speculation = branch_field(branches, flags, 24, 2),
	};
}

void reel_branch_print_flags(const struct reel_branch *branch, struct reel_buffer *out)
{
	reel_buffer_text(out, branch->is_predicted ? "/P" : branch->is_mispredicted ? "/M" : "/-");
	reel_buffer_text(out, branch->is_in_transaction ? "/X" : "/-");
	reel_buffer_text(out, branch->is_abort ? "/A/" : "/-/");
	reel_buffer_decimal(out, branch->cycles, 0, ' ');
	reel_buffer_char(out, '/');
	reel_buffer_text(out, branch->kind);
}

/* Registers */

/** By the start of `uname -m`; the first that fits is taken. The names are in the order of the kernel's numbers. */
static const struct {
	const char *prefix, *names;
} register_sets[] = {
	{ "x86", "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15" },
	{ "i", "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS" },
	{ "aarch64",
	  "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 "
	  "x27 x28 x29 lr sp pc" },
	{ "arm", "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr pc" },
	{ "riscv",
	  "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6" },
	{ "ppc",
	  "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 r27 "
	  "r28 r29 r30 r31 nip msr orig_r3 ctr link xer ccr softe trap dar dsisr" },
	{ "s390", "R0 R1 R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14 R15 FP0 FP1 FP2 FP3 FP4 FP5 FP6 FP7 FP8 FP9 FP10 "
		  "FP11 FP12 FP13 FP14 FP15 MASK PC" },
};

static const char *register_names(const struct reel_meta *meta)
{
	const char *arch = reel_meta_string(meta, REEL_FEATURE_ARCH);
	if (arch && strcmp(arch, "arm64") == 0)
		arch = "aarch64";
	for (size_t i = 0; arch && i < REEL_COUNT(register_sets); i++)
		if (strncmp(arch, register_sets[i].prefix, strlen(register_sets[i].prefix)) == 0)
			return register_sets[i].names;
	return "";
}

void reel_regs_print(const struct reel_meta *meta, const struct reel_regs *regs, uint64_t mask, struct reel_buffer *out)
{
	if (!regs->abi)
		return;
	reel_buffer_printf(out, " ABI:%llu ", (unsigned long long)regs->abi);
	const char *names = register_names(meta);
	for (size_t bit = 0, next = 0; bit < 64 && next < regs->values.count; bit++) {
		int length = (int)strcspn(names, " ");
		if (mask >> bit & 1) {
			if (length)
				reel_buffer_printf(out, "%5.*s", length, names);
			else
				reel_buffer_printf(out, "reg%zu", bit);
			reel_buffer_printf(out, ":0x%llx ", (unsigned long long)reel_words_at(regs->values, next++));
		}
		names += length + (names[length] == ' ');
	}
}

/* Memory accesses */

/** Appends the names of the set bits with " or " between them, counting from `start`. NULL names are passed over. */
static void print_choices(uint64_t bits, const char *const *names, size_t count, size_t start, struct reel_buffer *out)
{
	for (size_t bit = 0; bit < count; bit++)
		if (bits >> bit & 1 && names[bit])
			reel_buffer_printf(out, "%s%s", out->size > start ? " or " : "", names[bit]);
}

/** Levels and TLBs have the same three lowest bits: not available, hit and miss. */
static void print_outcome(uint64_t bits, size_t start, struct reel_buffer *out)
{
	reel_buffer_printf(out, "%s%s%s", out->size > start ? "" : "N/A", bits & 2 ? " hit" : "",
			   bits & 4 ? " miss" : "");
}

static void print_level(uint64_t source, struct reel_buffer *out)
{
	static const char *const levels[] = { "N/A",
					      NULL,
					      NULL,
					      "L1",
					      "LFB/MAB",
					      "L2",
					      "L3",
					      "Local RAM",
					      "Remote RAM (1 hop)",
					      "Remote RAM (2 hops)",
					      "Remote Cache (1 hop)",
					      "Remote Cache (2 hops)",
					      "I/O",
					      "Uncached" };
	static const char *const numbered[16] = {
		NULL,  "L1",	    "L2",      "L3",  "L4",   "L2 MHB", "Memory-side Cache", "L0", "Uncached", "CXL",
		"I/O", "Any cache", "LFB/MAB", "RAM", "PMEM", "N/A"
	};
	uint64_t bits = source >> 5 & 0x3fff;
	const char *level = numbered[source >> 33 & 0xf];
	size_t start = out->size;
	print_choices(bits, levels, REEL_COUNT(levels), start, out);
	if (level)
		reel_buffer_printf(out, "%s%s%s", out->size > start ? " or " : "", source >> 37 & 1 ? "Remote " : "",
				   level);
	print_outcome(bits, start, out);
}

void reel_data_source_print(uint64_t source, struct reel_buffer *out)
{
	static const char *const operations[] = { "N/A", "LOAD", "STORE", "PFETCH", "EXEC" };
	static const char *const snoops[] = { "N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer" };
	static const char *const tlbs[] = { "N/A", NULL, NULL, "L1", "L2", "Walker", "Fault" };
	uint64_t operation = source & 0x1f, lock = source >> 24 & 3, block = source >> 40 & 7;
	reel_buffer_printf(out, "|OP %s|LVL ", operation ? operations[__builtin_ctzll(operation)] : "No");
	print_level(source, out);

	reel_buffer_text(out, "|SNP ");
	size_t start = out->size;
	print_choices((source >> 19 & 0x1f) | (source >> 38 & 3) << 5, snoops, REEL_COUNT(snoops), start, out);
	print_outcome(0, start, out);

	reel_buffer_text(out, "|TLB ");
	start = out->size;
	print_choices(source >> 26, tlbs, REEL_COUNT(tlbs), start, out);
	print_outcome(source >> 26, start, out);

	reel_buffer_printf(out, "|LCK %s|BLK ", lock & 1 ? "N/A" : lock ? "Yes" : "No");
	if (!block || block & 1)
		reel_buffer_text(out, " N/A");
	else
		reel_buffer_printf(out, "%s%s", block & 2 ? " Data" : "", block & 4 ? " Addr" : "");
}

void reel_page_size_print(uint64_t size, struct reel_buffer *out)
{
	const char *unit = "BKMG";
	for (; size >= 1024 && unit[1]; unit++)
		size /= 1024;
	if (size)
		reel_buffer_printf(out, "%llu%c", (unsigned long long)size, *unit);
	else
		reel_buffer_text(out, "N/A");
}

void reel_bytes_print(struct reel_bytes bytes, const char *indent, struct reel_buffer *out)
{
	for (size_t line = 0; line < bytes.size; line += BYTES_PER_LINE) {
		size_t end = REEL_MIN(line + BYTES_PER_LINE, bytes.size);
		reel_buffer_printf(out, "\n%s%04zx: ", indent, line);
		for (size_t i = line; i < end; i++) {
			reel_buffer_char(out, ' ');
			reel_buffer_hex(out, bytes.data[i], 2, '0');
		}
		reel_buffer_fill(out, ' ', 2 + 3 * (line + BYTES_PER_LINE - end));
		for (size_t i = line; i < end; i++)
			reel_buffer_char(out, bytes.data[i] >= ' ' && bytes.data[i] <= '~' ? (char)bytes.data[i] : '.');
	}
}
