import sys

from texelflow._cli.main import main

sys.exit(main())
