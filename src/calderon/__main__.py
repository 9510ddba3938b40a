"""`python -m calderon`."""

from calderon.cli.main import main

main()
