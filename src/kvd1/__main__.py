from kvd1.cli import main

main()
