import sys

from plainopt.command import main

sys.exit(main())
