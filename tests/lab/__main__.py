import sys

from tests.lab.namespaces import run

if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
    sys.exit(
        "usage: python -m tests.lab COMMAND...\nRuns COMMAND with no route out. Nothing that it starts outlives it."
    )
sys.exit(run(sys.argv[1:]))
