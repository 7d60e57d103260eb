"""Reads a JUnit report with junitparser, and prints each case as that sees it."""

import json
import sys

from junitparser import JUnitXml

for suite in JUnitXml.fromstring(sys.stdin.buffer.read()):
    stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()  # type: ignore[no-untyped-call]
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
    for case in suite:
        verdicts = [type(it).__name__ for it in case.result]
        text = "".join(it.text or "" for it in case.result) or case.system_out
        print(json.dumps({"name": case.name, "verdicts": verdicts, "text": text}))
