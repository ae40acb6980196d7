from mmnmt.cli.main import main

main()
