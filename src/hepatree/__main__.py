from hepatree.cli import main

main()
