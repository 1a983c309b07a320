from sandlot.cli.entry import main

main()
