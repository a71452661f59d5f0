"""The numbers that kernels and their callers agree on."""

# A run's cursor in `merge_lines`: its next record, its block's end, its current line, and whether
# it has one. Then what that kernel returns, unless it is a run's number.
FIELDS = 5
NEXT, END, LINE, LENGTH, STARTED = range(FIELDS)
DONE, FULL = -1, -2

# `pack_lines` looks for repeats in a table of 2 to this power.
SEEN_BITS = 16

# What a kernel that splits records into cells returns.
SPLIT, WRONG_WIDTH, AFTER_QUOTE, OPEN_QUOTE, BAD_JSON, TOO_DEEP, NEW_KEY = range(7)
# Its state: the rows so far, where to go on, where the last record began, and a fault's details.
ROWS, POSITION, RECORD, DETAIL, DETAIL_END = range(5)
# What a JSON cell holds.
NULL, TEXT, ESCAPED_TEXT, SCALAR, NESTED = range(5)
DEEPEST_JSON = 200
# What `read_plain` makes of cells.
INTEGER, FLOAT, DATE, DATETIME = range(4)
