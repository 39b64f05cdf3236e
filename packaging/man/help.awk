# Turns the help of the command `name` into scdoc.

function plain(text) {
	gsub(/\\/, "\\\\\\\\", text)
	gsub(/[*_]/, "\\\\&", text)
	return index("-.#;|[:", substr(text, 1, 1)) ? "\\" text : text
}

function end_block() {
	if (in_block)
		print "```"
	in_block = 0
}

NR == 1 {
	sub(/^[^:]*: /, "")
	printf "perfreel-%s(1)\n\n# NAME\n\nperfreel-%s - %s\n", name, name, plain($0)
	next
}
/^Usage: / {
	printf "# SYNOPSIS\n\n%s\n", plain(substr($0, 8))
	needs_title = 1
	next
}
/^$/ {
	end_block()
	print ""
	next
}
/^[A-Z][A-Za-z ,]*:$/ && length($0) < 40 {
	end_block()
	printf "# %s\n\n", toupper(substr($0, 1, length($0) - 1))
	in_section = 1
	needs_title = 0
	next
}
in_section && /^(  -[A-Za-z0-9]|      --)/ {
	sub(/^ +/, "")
	gap = index($0, "  ")
	printf "\n*%s*\n", substr(plain("x" (gap ? substr($0, 1, gap - 1) : $0)), 2)
	if (gap) {
		$0 = substr($0, gap)
		sub(/^ +/, "")
		print "\t" plain($0)
	}
	next
}
in_section && /^                    / {
	sub(/^ +/, "")
	print "\t" plain($0)
	next
}
{
	if (needs_title)
		print "# DESCRIPTION\n"
	needs_title = 0
	if (/^ /) {
		if (!in_block)
			print "```"
		in_block = 1
		gsub(/\\/, "\\\\\\\\")
		print substr($0, 3)
	} else {
		end_block()
		print plain($0)
	}
}
END {
	end_block()
	print "\n# SEE ALSO\n\n*perfreel*(1)"
}
