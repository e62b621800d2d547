from skydew.cli.main import main

main()
