"""`python -m h5zfp`, which is the `h5zfp` command."""

import sys

from ._command import main

if __name__ == "__main__":
    sys.exit(main())
