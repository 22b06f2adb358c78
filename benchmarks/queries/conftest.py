import sys
from pathlib import Path

# The stacks are plain modules, beside the made-up library that other benchmarks share.
HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parent)]
