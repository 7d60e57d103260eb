-- What the checks found, as in findings.jsonl.
CREATE TABLE findings (
    id INTEGER PRIMARY KEY,   -- in the order in which they were made
    severity TEXT,            -- error or warning
    check_name TEXT,          -- such as bounds; `check` is a keyword of SQL
    message TEXT,
    count INTEGER,            -- accesses by threads, or driver calls
    kernel TEXT, file TEXT, line INTEGER, ptx_line INTEGER,
    source TEXT,              -- the text of that line
    call_site TEXT,           -- the place in the program
    scope TEXT,
    call INTEGER,             -- the id of the latest call from call_site before time_ns; NULL for a leak
    time_ns INTEGER,          -- when it was reported
    notes TEXT, tests TEXT,   -- JSON arrays
    taken INTEGER             -- 1 if the program took it to judge by itself, so that it fails no run
);
