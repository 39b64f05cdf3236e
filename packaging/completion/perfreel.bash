# shellcheck shell=bash
# Completion for perfreel. Commands and options come from its help; anything else is a file name.
_perfreel() {
	local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices=
	if ((COMP_CWORD == 1)); then
		choices=$("$program" --help | sed -n '/^Commands/,/^$/s/^  \([a-z-]*\).*/\1/p')
	elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --span ]]; then
		choices="offcpu wakeup cpu-wait stall loop syscall block irq sched-stat"
	elif [[ $word == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
		choices=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(-., \|    \)\(--[a-z0-9-]*\).*/\2/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _perfreel perfreel
