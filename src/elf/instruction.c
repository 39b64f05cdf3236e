#include "elf/instruction.h"

#include <Zydis/Zydis.h>
#include <elf.h>

/* x86 */

#define LOCK_PREFIX 0xf0

static unsigned widest(const ZydisDecodedInstruction *decoded, ZydisRegister part)
{
	return ZydisRegisterGetLargestEnclosing(decoded->machine_mode, part);
}

static enum reel_flow x86_flow(const ZydisDecodedInstruction *decoded, bool is_direct)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_RET:
		return REEL_FLOW_RETURN;
	case ZYDIS_MNEMONIC_CALL:
		return REEL_FLOW_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return is_direct ? REEL_FLOW_JUMP : REEL_FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
		return REEL_FLOW_TRAP;
	default:
		return is_direct ? REEL_FLOW_BRANCH : REEL_FLOW_NEXT;
	}
}

/**
 * Uprobes refuse four segment prefixes. They also pick the jumps and nops to emulate by the opcode byte alone, which
 * some vector instructions share with those.
 */
static bool x86_is_unsafe(const ZydisDecodedInstruction *decoded)
{
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if ((decoded->raw.prefixes[i].value & 0xe7) == 0x26)
			return true;
	uint8_t opcode = decoded->opcode;
	return decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
	       (opcode >> 4 == 7 || opcode == 0x90 || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb);
}

static void x86_note_memory(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand, uint64_t next,
			    struct reel_instruction *instruction)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;
	bool is_relative = memory->base == ZYDIS_REGISTER_RIP;
	if ((memory->base && !is_relative) || memory->segment == ZYDIS_REGISTER_FS ||
	    memory->segment == ZYDIS_REGISTER_GS || decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
		return;
	instruction->reference = (uint64_t)memory->disp.value + (is_relative ? next : 0);
	instruction->is_access = memory->type != ZYDIS_MEMOP_TYPE_AGEN;
	instruction->is_indexed = memory->index;
}

static void x86_note_registers(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
			       struct reel_instruction *instruction)
{
	ZydisMnemonic mnemonic = decoded->mnemonic;
	unsigned first = decoded->operand_count_visible && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER ?
				 widest(decoded, operands[0].reg.value) :
				 0;
	instruction->jumps_by = mnemonic == ZYDIS_MNEMONIC_JMP ? first : 0;
	instruction->written = first && operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? first : 0;
	instruction->is_sum = (mnemonic == ZYDIS_MNEMONIC_ADD && operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) ||
			      (mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.base && operands[1].mem.index);
	bool sets_stack = instruction->written == widest(decoded, ZYDIS_REGISTER_SP);
	instruction->grows_stack = mnemonic == ZYDIS_MNEMONIC_PUSH || (sets_stack && mnemonic == ZYDIS_MNEMONIC_SUB);
	instruction->shrinks_stack = mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_LEAVE ||
				     (sets_stack && !instruction->grows_stack);
}

static bool decode_x86(bool is_wide, struct reel_bytes code, uint64_t address, struct reel_instruction *instruction)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded, operands)))
		return false;
	if (code.data[0] == LOCK_PREFIX) {
		*instruction = (struct reel_instruction){ .length = 1, .is_prefix = true, .is_unsafe = true };
		return true;
	}
	uint64_t next = address + decoded.length;
	bool is_direct = false;
	for (unsigned i = 0; i < decoded.operand_count_visible; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			x86_note_memory(&decoded, &operands[i], next, instruction);
		if (operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[i].imm.is_relative) {
			instruction->target = next + operands[i].imm.value.u;
			is_direct = true;
		}
	}
	x86_note_registers(&decoded, operands, instruction);
	if (decoded.raw.imm[0].size >= 32 && !is_direct)
		instruction->constant = decoded.raw.imm[0].value.u;
	else if (!instruction->reference)
		instruction->constant = (uint64_t)decoded.raw.disp.value;
	instruction->length = decoded.length;
	instruction->flow = x86_flow(&decoded, is_direct);
	instruction->stays_inside = decoded.attributes & ZYDIS_ATTRIB_HAS_NOTRACK;
	instruction->is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3;
	instruction->is_unsafe = x86_is_unsafe(&decoded);
	return true;
}

/* arm64. The masks are those of the encoding tables in Arm's architecture manual. */

#define ARM64_STACK_POINTER 31
#define ARM64_LINK_REGISTER 30

/** The signed field of `bits` bits from bit `lowest` up. */
static uint64_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);
	return ((word >> lowest & (2 * sign - 1)) ^ sign) - sign;
}

/** BR, BLR and RET, and their forms that authenticate the pointer. */
static void arm64_register_branch(uint32_t word, struct reel_instruction *instruction)
{
	unsigned kind = word >> 21 & 7, base = word >> 5 & 31;
	instruction->flow = kind == 1				? REEL_FLOW_CALL :
			    kind || base == ARM64_LINK_REGISTER ? REEL_FLOW_RETURN :
								  REEL_FLOW_INDIRECT_JUMP;
	instruction->jumps_by = base + 1;
	instruction->is_unsafe = word >> 11 & 1; // The kernel cannot simulate the authentication.
}

static void arm64_other(uint32_t word, uint64_t address, struct reel_instruction *instruction)
{
	unsigned result = word & 31, base = word >> 5 & 31;
	bool is_store = (word & 0x0a400000) == 0x08000000;
	instruction->written = is_store ? 0 : result + 1;
	instruction->is_sum = (word & 0xff000000) == 0x8b000000; // ADD of two registers.
	instruction->is_padding = word == 0xd503201f;
	// ADR is left out: gcc uses it for the base of every jump table, and tables never lie among the code.
	if ((word & 0x3b000000) == 0x18000000) { // A load of a literal.
		instruction->reference = address + signed_field(word, 5, 19) * 4;
		instruction->is_access = true;
	}
	bool is_pair = (word & 0x3a800000) == 0x28800000, is_single = (word & 0x3b200400) == 0x38000400;
	if ((is_pair || is_single) && base == ARM64_STACK_POINTER) { // These write the address back.
		instruction->grows_stack = is_store;
		instruction->shrinks_stack = !is_store;
	} else if (result == ARM64_STACK_POINTER &&
		   ((word & 0xbf800000) == 0x91000000 || (word & 0xbfe00000) == 0x8b200000)) { // ADD or SUB.
		instruction->grows_stack = word >> 30 & 1;
		instruction->shrinks_stack = !instruction->grows_stack;
	}
}

static bool decode_arm64(struct reel_bytes code, uint64_t address, struct reel_instruction *instruction)
{
	if (code.size < sizeof(uint32_t) || address % sizeof(uint32_t))
		return false;
	uint32_t word = reel_load32(code.data, REEL_HOST_BIG_ENDIAN);
	instruction->length = sizeof word;
	if ((word & 0x7c000000) == 0x14000000) { // B and BL.
		instruction->flow = word >> 31 ? REEL_FLOW_CALL : REEL_FLOW_JUMP;
		instruction->target = address + signed_field(word, 0, 26) * 4;
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { // B.cond, CBZ and CBNZ.
		instruction->flow = REEL_FLOW_BRANCH;
		instruction->target = address + signed_field(word, 5, 19) * 4;
	} else if ((word & 0x7e000000) == 0x36000000) { // TBZ and TBNZ.
		instruction->flow = REEL_FLOW_BRANCH;
		instruction->target = address + signed_field(word, 5, 14) * 4;
	} else if ((word & 0xfe000000) == 0xd6000000) {
		arm64_register_branch(word, instruction);
	} else if ((word & 0xffe0001f) == 0xd4200000 || !(word >> 16)) { // BRK and UDF.
		instruction->flow = REEL_FLOW_TRAP;
		instruction->is_padding = !word;
	} else {
		arm64_other(word, address, instruction);
	}
	return true;
}

bool reel_can_decode(unsigned machine)
{
	return machine == EM_X86_64 || machine == EM_386 || machine == EM_AARCH64;
}

bool reel_instruction_decode(unsigned machine, struct reel_bytes code, uint64_t address,
			     struct reel_instruction *instruction)
{
	*instruction = (struct reel_instruction){ 0 };
	if (machine == EM_AARCH64)
		return decode_arm64(code, address, instruction);
	return reel_can_decode(machine) && decode_x86(machine == EM_X86_64, code, address, instruction);
}
