import sys

from gridtrial.cli import main

sys.exit(main())
