import sys

from benchmarks.card.report import main

sys.exit(main())
