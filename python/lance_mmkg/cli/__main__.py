"""`python -m lance_mmkg.cli`, the same as `mmkg`."""

import sys

from lance_mmkg.cli import main

sys.exit(main())
