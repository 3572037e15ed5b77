"""Print a key from a `.env` file: `python -m nbtools.models.print_key PATH NAME`.

A round's curl command runs this. A shell that read the file itself would expand what is in it, and
would trip over the line ends of Windows.
"""

import sys

from nbtools.models.sources import trimmed
from nbtools.util import env_file

if __name__ == "__main__":
    path, name = sys.argv[1:]
    file = env_file.read(path)
    key = trimmed(file.get(name))
    if not key:
        sys.exit(file.ignored or f"{path} no longer sets {name}.")
    sys.stdout.write(key)
