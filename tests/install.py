from tests.lab.tools import main

main()
