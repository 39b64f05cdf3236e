"""Return probes leave a program as it is, and time each call. tests/slow/test_probe_languages.py has more compilers."""
import platform
from pathlib import Path

import pytest

from harness import need, perfreel, run
from probing import TIMED_STATUS, call_span, check_timed_calls, fields_of, need_uprobes, rows_of
from programs import build
from running import snapshots
from sampled import count_by, samples
from spandata import counts, latency

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the functions are written for x86-64")

ASSEMBLY = r"""
.macro function name; .globl \name; .type \name, @function; \name:
.endm
.macro end name; .size \name, . - \name
.endm
.text
function wide;      movl $0xc3c3c3c3, %eax; ret;                                          end wide
function constants; movzbl 1f(%rip), %eax; ret; 1: .byte 0xc3, 0xc3;                      end constants
function overlap;   test %edi, %edi; jz 1f + 1; 1: movl $0xc3c3c3c3, %eax; ret;           end overlap
function garbage;   .byte 0x06; ret;                                                      end garbage
function in_table;  push %rbx; lea 1f(%rip), %rax; jmp *(%rax); 1: .byte 0xc3, 0xc3;      end in_table
function endless;   jmp endless;                                                          end endless
function count_down; dec %edi; jnz count_down; ret;                                       end count_down
function empty;     ret;                                                                  end empty
function maybe;     test %edi, %edi; jnz wide; xor %eax, %eax; ret;                       end maybe
function after_call; lea 1f(%rip), %rax; test %edi, %edi; jz 2f; ret; 2: call endless; 1: .byte 0xc3; end after_call
function skips;     jmp 1f; table: .byte 0xb0; 1: movl $0x90909090, %eax; ret;            end skips
function locked;    nop; lock incl (%rdi); ret;                                           end locked
function unsized;   ret
.section .note.stapsdt, "", @note
.long 8, 2f - 1f, 3; .asciz "stapsdt"; 1: .quad wide + 1, 0, 0; .asciz "app", "stale", ""; 2: .balign 4
.section .note.GNU-stack, "", @progbits
"""
MAIN = """
int wide(void), constants(void), count_down(int), empty(void), maybe(int), skips(void);
int main(void)
{
    for (int i = 0; i < 4; i++)
        count_down(5), empty(), maybe(i % 2);
    return wide() != (int)0xc3c3c3c3 || constants() != 0xc3 || skips() != (int)0x90909090;
}
"""


@pytest.fixture(autouse=True)
def can_probe():
    need_uprobes()


@pytest.fixture
def handwritten():
    Path("functions.s").write_text(ASSEMBLY)
    run(need("cc"), "-x", "c", "-", "-x", "none", "functions.s", "-o", "app", input=MAIN)


def test_calls_agree_with_the_programs_clock_through_longjmp_coroutines_signals_and_tail_calls():
    fields = check_timed_calls(build("app", "-O2", "-pthread", source="timed_calls.c"), "work")
    assert sum("unwound" in each for each in fields) == 12 and sum("tail_call" in each for each in fields) == 3


def test_calls_agree_with_the_programs_clock_through_exceptions():
    check_timed_calls(build("app", "-O2", source="timed_calls.cpp", compiler="g++"), "work")


def test_a_process_that_is_not_recorded_throws_through_the_probe_unharmed():
    program = build("app", "-O2", source="timed_calls.cpp", compiler="g++")
    alone = run(program, status=TIMED_STATUS).stdout
    # With --no-inherit the shell's child is outside the target.
    done = perfreel("record", "-N", "--no-inherit", "-e", "uretprobe:./app:work", "--", "sh", "-c", "./app; echo $?")
    assert done.stdout == f"{alone}{TIMED_STATUS}\n" and not samples()


def test_a_call_that_longjmp_left_fires_no_trigger():
    build("app", source="arguments.c")
    perfreel("record", "-N", "--window", "5s", "--span", call_span("./app:serve"), "--trigger", "req > 500ms",
             "--max-wait", "0", "--", "./app", "jump")
    [span] = rows_of("span:req")
    assert not snapshots() and span["fields"] == {"unwound": 1} and span["duration_ns"] < 500_000_000


def test_a_call_that_was_left_unseen_fires_no_trigger():
    build("app", "-fno-plt", source="arguments.c")
    perfreel("record", "-N", "--window", "5s", "--span", call_span("./app:serve"), "--trigger", "req > 100ms",
             "--max-wait", "0", "--", "./app", "jump")
    [span] = rows_of("span:req")
    assert not snapshots() and (span["fields"], span["complete"]) == ({"unwound": 1}, 0)


@on_x86
def test_a_call_whose_stack_blocks_its_reader_fires_the_trigger_meanwhile():
    build("app", "-O0", "-Wl,-z,now", source="missing_stack.c")
    done = perfreel("record", "-N", "--window", "5s", "-e", "dummy", "--call-graph", "no", "--span",
                    call_span("./app:serve"), "--trigger", "req > 200ms", "--max-wait", "0", "--on-snapshot",
                    "touch done", "--", "./app", status=None)
    if done.returncode == 77:
        pytest.skip("this kernel has no userfaultfd")
    assert done.returncode == 0 and snapshots()


def test_a_stack_is_whole_under_a_return_probe():
    build("app", source="arguments.c")
    perfreel("record", "-N", "-g", "-e", "uretprobe:./app:serve,context-switches/period=1/", "--", "./app", "slow")
    inside = [row["stack"] for row in rows_of("context-switches/period=1/") if "serve" in row["stack"]]
    returns = [row["stack"] for row in rows_of("uretprobe:./app:serve")]
    assert inside and len(returns) == 3 and all("main" in stack for stack in inside + returns)


@on_x86
def test_loops_to_the_entry_empty_functions_and_branches_to_other_functions_make_one_span_a_call(handwritten):
    for function in ("count_down", "empty", "maybe"):
        perfreel("record", "-N", "-e", "dummy", "--span", call_span(f"./app:{function}"), "--", "./app")
        assert counts(latency()) == (4, 0, 0)
    # main also calls the function that `maybe` jumps to.
    assert len(fields_of("uretprobe:./app:maybe")) == 4


@on_x86
def test_bytes_that_only_look_like_a_return_are_left_alone(handwritten):
    perfreel("record", "-N", "-e", "uretprobe:./app:constants,uretprobe:./app:wide", "--", "./app")
    assert count_by("event", samples()) == {"uretprobe:./app:constants": 1, "uretprobe:./app:wide": 3}


@on_x86
def test_what_cannot_be_decoded_with_certainty_is_refused(handwritten):
    for probe, message in [("uretprobe:./app:overlap", "two instructions overlap"),
                           ("uretprobe:./app:garbage", "no known instruction"),
                           ("uretprobe:./app:in_table", "data among the code"),
                           ("uretprobe:./app:unsized", "nothing gives the size"),
                           ("uretprobe:./app:endless", "never returns"),
                           ("uretprobe:./app:after_call", "data among the code"),
                           ("uprobe:./app:table", "may be data"),
                           ("uprobe:./app:skips+2", "may be data"),
                           ("uprobe:./app:skips+4", "middle of an instruction"),
                           ("uprobe:./app:locked+2", "middle of an instruction"),
                           ("usdt:./app:app:stale", "no nop"),
                           ("uprobe:./app:wide+2", "middle of an instruction")]:
        done = perfreel("record", "-e", probe, "--", "touch", "ran", status=None)
        assert done.returncode in (1, 2) and message in done.stderr and not Path("ran").exists()


@on_x86
def test_an_offset_behind_data_is_found_by_following_the_branches(handwritten):
    perfreel("record", "-N", "-e", "uprobe:./app:skips+3", "--", "./app")
    assert count_by("event", samples()) == {"uprobe:./app:skips+3": 1}


@on_x86
@pytest.mark.parametrize("use", ["movl $1f, %eax", "movzbl 1f(%rdi), %eax"])
def test_data_at_a_fixed_address_among_the_code_is_refused(use):
    run(need("cc"), "-no-pie", "-x", "assembler", "-", "-o", "app", input=f"""
        .globl main; .type main, @function
        main: {use}; test %edi, %edi; jz 2f; ret; 2: call abort; 1: .byte 0xc3; .size main, . - main
    """)
    done = perfreel("record", "-e", "uretprobe:./app:main", "--", "true", status=None)
    assert done.returncode in (1, 2) and "data among the code" in done.stderr
