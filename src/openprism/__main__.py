from openprism.cli import main

main()
