"""One use of every command that reads a recording. The input is added with -i."""

READING = [["info"], ["report"], ["report", "--children", "-g", "--json"], ["script"], ["dump"],
           ["report", "--stdio"], ["report", "--hierarchy"], ["diff", "--baseline-time", "0%,50%", "--time", "50%,"],
           ["cut", "-o", "out"], ["cut", "--time", "20%,80%", "-z", "-o", "out"], ["merge", "-o", "out"],
           ["repair", "-o", "out"], ["inject", "--span", "offcpu", "-o", "out"], ["archive", "-o", "out"],
           ["latency", "--span", "gap = delta any(@tid)"], ["timehist"], ["trace"], ["view", "-o", "out"],
           ["explain"], ["explain", "--json"],
           *(["export", "--format", form, "-o", "out"]
             for form in ("folded", "pprof", "perfetto", "firefox", "sqlite", "csv", "jsonl"))]
