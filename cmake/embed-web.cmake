# Run with -P. Joins `scripts`, puts them and the style into `web`/page.html, and writes C arrays to `output`.
cmake_minimum_required(VERSION 3.18)

# The modules become one script, so their top-level names must differ.
set(script "\n\"use strict\";\n{\n")
foreach(path ${scripts})
  file(READ ${path} module)
  string(REGEX REPLACE "\nimport [^;]*;" "" module "${module}")
  string(REPLACE "\nexport " "\n" module "${module}")
  string(APPEND script "${module}\n")
endforeach()
string(APPEND script "}\n")

file(READ ${web}/page.html page)
file(READ ${web}/style.css style)
string(REPLACE "@STYLE@" "${style}" page "${page}")
string(REPLACE "@SCRIPT@" "${script}" page "${page}")

function(add_array name hex)
  string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," hex "${hex}")
  set(arrays "${arrays}static const uint8_t ${name}[] = {\n${hex}\n};\n" PARENT_SCOPE)
endfunction()

# Moves the page up to `marker` into an array.
macro(take_until marker name)
  string(FIND "${page}" "${marker}" at)
  string(SUBSTRING "${page}" 0 ${at} piece)
  string(LENGTH "${piece}${marker}" taken)
  string(SUBSTRING "${page}" ${taken} -1 page)
  string(HEX "${piece}" hex)
  add_array(${name} ${hex})
endmacro()

# The page's security policy lets only the script with this hash run.
string(SHA256 hash "${script}")
add_array(script_hash ${hash})
take_until("@SCRIPT_HASH@" page_before_hash)
take_until("@DATA@" page_before_data)
string(HEX "${page}" hex)
add_array(page_after_data ${hex})
file(WRITE ${output} "${arrays}")
