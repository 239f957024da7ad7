"""`python -m stepwell`"""

from .tools.main import main

main()
