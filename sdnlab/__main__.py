"""`python -m sdnlab` is the `sdnlab` command."""

import sys

from sdnlab.cli import main

sys.exit(main())
