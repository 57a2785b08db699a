"""`python -m mahrl`"""

from mahrl.cli import main

main()
